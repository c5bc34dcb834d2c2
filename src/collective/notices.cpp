#include "collective/notices.hpp"

#include <algorithm>
#include <utility>

#include "diagnosis/report.hpp"

namespace halyard::collective {
namespace {

std::uint32_t own_id(const job::Group& group) { return group[group.rank()].mailboxes.tagged; }

}  // namespace

Notices::Notices(job::Job& job, std::unique_ptr<protocol::Mailbox> mailbox)
    : job_{job}, mailbox_{std::move(mailbox)} {}

void Notices::add(const job::Group& group, Listener& listener) {
  Audience& audience = audiences_[own_id(group)];
  audience.ranks = group.size();
  audience.listeners.push_back(&listener);
  if (!early_.empty()) job_.engine().loop().defer(*this);
}

void Notices::remove(const job::Group& group, const Listener& listener) {
  const auto found = audiences_.find(own_id(group));
  std::erase(found->second.listeners, &listener);
  if (found->second.listeners.empty()) audiences_.erase(found);
  if (!audiences_.empty()) return;
  for (JobListener* each : std::exchange(job_listeners_, {})) each->on_notices_closed();
  close();
}

void Notices::send(const job::Group& group, int rank, Notice notice, std::string_view body) {
  notice.to = rank;
  notice.from = group.rank();
  notice.to_communicator = group[rank].mailboxes.tagged;
  notice.from_communicator = own_id(group);
  send_in_parts(group[rank].job_rank, notice, body);
}

void Notices::send_in_job(int job_rank, Notice::Kind kind, std::string_view body) {
  if (!closed_) send_in_parts(job_rank, {.kind = kind}, body);
}

void Notices::send_in_parts(int job_rank, const Notice& notice, std::string_view body) {
  constexpr std::size_t room = limits::max_header_size - sizeof(Notice);
  for (; body.size() > room; body.remove_prefix(room))
    send_one(job_rank, {.kind = Notice::Kind::part}, body.substr(0, room));
  send_one(job_rank, notice, body);
}

void Notices::send_one(int job_rank, const Notice& notice, std::string_view body) {
  job::send_header(job_, job_rank, job_.peer_info(job_rank).notices,
                   std::string{view_of(notice).as_string()}.append(body));
}

void Notices::run_deferred() {
  for (Arrival& arrival : std::exchange(early_, {})) deliver(std::move(arrival));
  while (const auto message = inbox_.take()) {
    const Bytes header = message->info.header().as_span();
    if (header.size() >= sizeof(Notice) && std::cmp_less(message->sender, job_.size()))
      take(static_cast<int>(message->sender), header);
  }
}

void Notices::take(int sender, Bytes header) {
  // An agreement's message names each rank at most four times, and once with a word.
  const std::size_t longest_body =
      std::max(diagnosis::Report::kLongest, 64 + (32 * static_cast<std::size_t>(job_.size())));
  Arrival arrival{sender, {}, {}};
  copy_bytes(&arrival.notice, header.data(), sizeof(Notice));
  if (auto begun = unfinished_bodies_.extract(sender)) arrival.body = std::move(begun.mapped());
  arrival.body += ConstView{header.subspan(sizeof(Notice))}.as_string();
  if (arrival.body.size() > longest_body) return;
  if (arrival.notice.kind != Notice::Kind::part) return deliver(std::move(arrival));
  unfinished_bodies_.emplace(sender, std::move(arrival.body));
}

void Notices::deliver(Arrival arrival) {
  using Kind = Notice::Kind;
  const Notice& notice = arrival.notice;
  if (notice.kind > Kind::part) {
    for (JobListener* listener : job_listeners_)
      listener->on_job_notice(arrival.sender, notice.kind, arrival.body);
    return;
  }
  if (const auto found = audiences_.find(notice.to_communicator); found != audiences_.end()) {
    if (notice.from < 0 || notice.from >= found->second.ranks) return;
    for (Listener* listener : found->second.listeners) listener->on_notice(notice, arrival.body);
    return;
  }
  const bool is_being_made =
      job_.engine().matcher().find_mailbox(notice.to_communicator) != nullptr;
  if (notice.kind == Kind::question) {
    send_one(arrival.sender,
             notice.answer(is_being_made ? Notice::kNotStarted : Notice::kLostTrack));
  } else if (is_being_made) {
    early_.push_back(std::move(arrival));
    if (!next_look_at_early_.timer_runs())
      job_.engine().poller().start_timer(next_look_at_early_, std::chrono::milliseconds{100});
  } else if (notice.kind == Kind::revocation || notice.kind == Kind::agreement) {
    Notice absence = notice.answer(0);
    absence.kind = Kind::absence;
    send_one(arrival.sender, absence);
  }
}

void Notices::close() {
  if (std::exchange(closed_, true)) return;
  leave_list<DeferredTask>(*this);
  next_look_at_early_.stop_timer();
  early_.clear();
  inbox_.close();
  mailbox_->close();
}

}  // namespace halyard::collective

#include "collective/notices.hpp"

#include <utility>

#include "core/asio_errors.hpp"

namespace halyard::collective {
namespace {

class NoticeSend final : public job::RankSend {
 public:
  NoticeSend(const protocol::MessageOutline& message, const Notice& notice)
      : job::RankSend{message}, notice_{notice} {
    header = view_of(notice_);
  }

  void finish(const error_code& /*error*/) override { delete this; }

 private:
  Notice notice_;
};

}  // namespace

Notices::Receive::Receive(Notices& its_owner)
    : job::RankReceive{*its_owner.mailbox_, Goal::data, {}, any_source, any_tag},
      owner{its_owner} {}

void Notices::Receive::finish(const error_code& error) {
  result = error;
  if (!owner.closed_) owner.job_.engine().loop().defer(owner);
}

Notices::Notices(job::Job& job, std::unique_ptr<protocol::Mailbox> mailbox)
    : job_{job}, mailbox_{std::move(mailbox)} {
  listen();
}

void Notices::add(std::uint32_t id, Listener& listener) {
  listeners_.emplace(id, &listener);
  if (const auto early = early_failures_.extract(id)) listener.on_notice(early.mapped());
}

void Notices::remove(std::uint32_t id) {
  listeners_.erase(id);
  if (listeners_.empty()) close();
}

void Notices::listen() { job_.engine().matcher().start(receive_.emplace(*this)); }

void Notices::send(const job::Group& group, int rank, Notice notice) {
  notice.to = rank;
  notice.from = group.rank();
  notice.to_communicator = group[rank].mailboxes.tagged;
  notice.from_communicator = group[group.rank()].mailboxes.tagged;
  send(group[rank].job_rank, notice);
}

void Notices::send(int rank, const Notice& notice) {
  const ConstView nothing;
  const protocol::Label label{job_.peer_info(rank).notices,
                              static_cast<std::uint32_t>(job_.rank())};
  (new NoticeSend{{.pieces = {&nothing, 1}, .label = label}, notice})
      ->start(job_.connections(), rank);
}

void Notices::run_deferred() {
  while (!closed_ && receive_ && receive_->result) {
    const error_code error = *receive_->result;
    // Notices have no payload. A message with one would stay queued and match for ever.
    if (error == Error::buffer_too_small) return close();
    const MessageInfo info = std::move(receive_->found);
    const std::uint32_t sender = receive_->found_source;
    listen();
    if (error || info.header().size() != sizeof(Notice) ||
        std::cmp_greater_equal(sender, job_.size()))
      continue;
    Notice notice;
    copy_bytes(&notice, info.header().data(), sizeof notice);
    deliver(static_cast<int>(sender), notice);
  }
}

void Notices::deliver(int rank, const Notice& notice) {
  if (const auto found = listeners_.find(notice.to_communicator); found != listeners_.end())
    return found->second->on_notice(notice);
  const auto is_being_made = [this](std::uint32_t communicator) {
    return job_.engine().matcher().find_mailbox(communicator) != nullptr;
  };
  if (notice.kind == Notice::Kind::question) {
    send(rank, notice.answer(is_being_made(notice.to_communicator) ? Notice::kNotStarted
                                                                   : Notice::kLostTrack));
  } else if (notice.kind == Notice::Kind::failure && is_being_made(notice.to_communicator)) {
    std::erase_if(early_failures_, [&](const auto& entry) { return !is_being_made(entry.first); });
    early_failures_.emplace(notice.to_communicator, notice);
  }
}

void Notices::close() {
  if (std::exchange(closed_, true)) return;
  leave_list<DeferredTask>(*this);
  if (receive_ && !receive_->result) receive_->withdraw(aborted());
  mailbox_->close();
}

}  // namespace halyard::collective

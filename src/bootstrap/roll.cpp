#include "bootstrap/roll.hpp"

#include <algorithm>
#include <utility>

#include "bootstrap/fields.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

// A rank with fewer restarts than the others either runs on a new node or is left over from an
// earlier attempt. Only the arrival of its successor shows the latter, so rank 0 waits this long.
constexpr std::chrono::seconds kTimeForSuccessors{2};

// A process that wants a rank which another has is refused only after this time, because the other
// may have ended, and the report of that may still be on its way.
constexpr std::chrono::seconds kTimeForDeparture{2};

constexpr std::string_view kStale = "it is left over from an earlier attempt of the job";

}  // namespace

Report Report::decode(std::string_view bytes, int size) {
  Report report;
  FieldReader in{bytes};
  for (auto left = in.number<std::uint32_t>(); left != 0; --left) {
    const auto ticket = in.number<Ticket>();
    const Attempt attempt = Attempt::read(in);
    if (attempt.rank < 1 || attempt.rank >= size) refuse_damage();
    report.arrivals.emplace_back(ticket, attempt);
  }
  while (in.has_more()) report.departures.push_back(in.number<Ticket>());
  return report;
}

std::string Report::encode() const {
  std::string bytes = record_of(static_cast<std::uint32_t>(arrivals.size()));
  for (const auto& [ticket, attempt] : arrivals) bytes += record_of(ticket) + attempt.encode();
  for (const Ticket ticket : departures) append_field(bytes, ticket);
  return bytes;
}

void Roll::note(const Report& report, Deadline now) {
  for (const auto& [ticket, attempt] : report.arrivals) arrive(ticket, attempt, now);
  for (const Ticket ticket : report.departures) depart(ticket, now);
}

void Roll::arrive(Ticket ticket, const Attempt& attempt, Deadline now) {
  if (admitted_.contains(ticket) || contenders_.contains(ticket)) return;
  is_superseded_ = is_superseded_ || attempt.supersedes(own_);
  // The admitted processes whose count of restarts is comparable: the one with this rank, and any
  // one of this agent, since all of those have the same count.
  const auto rivals = [&] {
    std::vector<Ticket> found;
    if (by_rank_.contains(attempt.rank)) found.push_back(by_rank_[attempt.rank]);
    if (!by_agent_[attempt.agent].empty()) found.push_back(*by_agent_[attempt.agent].begin());
    return found;
  };
  const auto outdates = [&](Ticket rival) { return admitted_[rival].supersedes(attempt); };
  if (own_.supersedes(attempt) || std::ranges::any_of(rivals(), outdates))
    return refuse(ticket, kStale);
  for (;;) {
    const std::vector<Ticket> left = rivals();
    const auto stale = std::ranges::find_if(
        left, [&](Ticket rival) { return attempt.supersedes(admitted_[rival]); });
    if (stale == left.end()) break;
    unseat(*stale);
    refuse(*stale, kStale);
  }
  if (!by_rank_.emplace(attempt.rank, ticket).second) {
    contenders_[ticket] = {attempt, now};
    return;
  }
  admitted_[ticket] = attempt;
  if (attempt.agent != Attempt::kNoAgent) by_agent_[attempt.agent].insert(ticket);
  with_other_restarts_ += attempt.restarts != own_.restarts ? 1 : 0;
  last_arrival_ = now;
}

void Roll::depart(Ticket ticket, Deadline now) {
  refused_.erase(ticket);
  contenders_.erase(ticket);
  if (!admitted_.contains(ticket)) return;
  const int rank = admitted_[ticket].rank;
  unseat(ticket);
  const auto heir = std::ranges::find_if(
      contenders_, [&](const auto& entry) { return entry.second.attempt.rank == rank; });
  if (heir == contenders_.end()) return;
  const auto next = contenders_.extract(heir);
  arrive(next.key(), next.mapped().attempt, now);
}

bool Roll::is_seated(const Attempt& attempt) const {
  const auto seat = by_rank_.find(attempt.rank);
  return seat != by_rank_.end() && admitted_.at(seat->second).process == attempt.process;
}

void Roll::unseat(Ticket ticket) {
  const Attempt attempt = admitted_.extract(ticket).mapped();
  by_rank_.erase(attempt.rank);
  by_agent_[attempt.agent].erase(ticket);
  with_other_restarts_ -= attempt.restarts != own_.restarts ? 1 : 0;
}

void Roll::refuse(Ticket ticket, std::string_view reason) {
  refused_.insert(ticket);
  refusals_.push_back({ticket, reason});
}

std::vector<Roll::Refusal> Roll::take_refusals(Deadline now) {
  std::erase_if(contenders_, [&](const auto& entry) {
    // A process that calls again has closed its earlier call, so that departure is sure to come.
    const bool has_lost =
        now >= entry.second.since + kTimeForDeparture && !is_seated(entry.second.attempt);
    if (has_lost) refuse(entry.first, "another process has that rank");
    return has_lost;
  });
  return std::exchange(refusals_, {});
}

bool Roll::is_complete(Deadline now, bool can_wait) const {
  return std::ssize(by_rank_) + 1 == size_ && contenders_.empty() && refused_.empty() &&
         (with_other_restarts_ == 0 || !can_wait || now >= last_arrival_ + kTimeForSuccessors);
}

std::string Roll::missing() const {
  const auto others = size_ - std::ssize(by_rank_) - 2;
  if (others < 0) return "a second process with the same rank to go";
  int first = 1;
  while (by_rank_.contains(first)) ++first;
  return concat("rank ", first, others > 0 ? concat(" and ", others, " more") : "");
}

}  // namespace halyard::bootstrap

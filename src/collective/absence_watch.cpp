#include "collective/absence_watch.hpp"

#include <utility>

#include "collective/failures.hpp"
#include "collective/sequencer.hpp"

namespace halyard::collective {
namespace {

// No rank gets as far as this call, so only one without the communicator has lost track of it.
constexpr std::uint64_t kUnreachableCall = INT64_MAX;

}  // namespace

void AbsenceWatch::start_timer() {
  resources_.job->engine().poller().start_timer(timer_, std::chrono::milliseconds{500});
}

// A rank's messages come before its answer, so one that is still awaited then was never sent.
void AbsenceWatch::on_timer() {
  if (sequencer_.concurrent().empty()) return;
  start_timer();
  std::set<int> awaited;
  for (ConcurrentCollective& operation : sequencer_.concurrent()) {
    if (std::exchange(operation.has_waited_long, true)) operation.add_awaited_to(awaited);
  }
  for (const int rank : awaited) {
    if (absent_.contains(rank)) return sequencer_.fail(failure_by_leave(group_, rank));
    if (unanswered_.insert(rank).second)
      resources_.notices.send(group_, rank,
                              {.kind = Notice::Kind::question, .call = kUnreachableCall});
  }
}

void AbsenceWatch::on_notice(const Notice& notice, std::string_view /*body*/) {
  if (notice.kind != Notice::Kind::answer || notice.call != kUnreachableCall) return;
  unanswered_.erase(notice.from);
  if (notice.awaited == Notice::kLostTrack) absent_.insert(notice.from);
}

}  // namespace halyard::collective

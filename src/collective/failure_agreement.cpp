#include "collective/failure_agreement.hpp"

#include <algorithm>
#include <utility>

#include "collective/failures.hpp"
#include "core/asio_errors.hpp"
#include "core/log.hpp"

namespace halyard::collective {

FailureAgreement::FailureAgreement(JobResources& resources, const job::Group& group, Ring* ring,
                                   std::function<void()> on_failure)
    : resources_{resources},
      job_{*resources.job},
      group_{group},
      ring_{ring},
      on_failure_{std::move(on_failure)} {}

void FailureAgreement::suspect_leave(int rank) {
  constexpr std::chrono::milliseconds time_for_better_news{50};
  leaver_ = rank;
  job_.engine().poller().start_timer(settling_, time_for_better_news);
}

// A broken connection to another host is neither a leave nor a death before its inquest has ended.
void FailureAgreement::settle_if_known() {
  const std::vector<int> in_doubt = job_.connections().lost_in_doubt();
  std::ranges::count(in_doubt, group_[leaver_].job_rank) != 0 ? suspect_leave(leaver_)
                                                              : settle_now();
}

void FailureAgreement::settle_now() {
  if (leaver_ == kNobody) return;
  const error_code loss = job_.membership().loss(group_[leaver_].job_rank);
  if (!loss) return propose(failure_by_leave(group_, leaver_));
  const bool is_own_fault = loss == Error::device_failure && job_.has_device_fault();
  propose({loss, is_own_fault ? group_.rank() : leaver_});
}

[[gnu::noinline]] void FailureAgreement::propose(const Failure& failure) {
  if (failure_.error || !failure.error) return;
  const auto death = first_death_in(job_, group_);
  if (ring_ != nullptr && ring_->has_failure()) {
    failure_ = ring_->failure_record().failure();
  } else {
    failure_ = death ? failure_by_death(group_, *death) : failure;
    if (ring_ != nullptr && !death) {
      ring_->post(FailureRecord{failure_});
      control_block_->wake_all();
    }
  }
  if (failure_.error != Error::peer_lost || !death) spread();
  blame();
  log(LogLevel::warn, "a communicator has failed: ", failure_.error.message());
  settling_.stop_timer();
  on_failure_();
}

void FailureAgreement::close(const error_code& reason) {
  failure_ = {reason, group_.rank()};
  ring_ = nullptr;
  settling_.stop_timer();
}

void FailureAgreement::spread() const {
  const Notice notice{.kind = Notice::Kind::failure, .failure_record = FailureRecord{failure_}};
  for (int rank = 0; rank < group_.size(); ++rank) {
    const bool shares_ring = group_.cluster_of(rank) == group_.cluster_of(group_.rank());
    if (!shares_ring && job_.connections().is_in_touch(group_[rank].job_rank))
      resources_.notices.send(group_, rank, notice);
  }
}

void FailureAgreement::blame() const {
  if (failure_.rank < 0 || failure_.rank >= group_.size()) return;
  const int job_rank = group_[failure_.rank].job_rank;
  // The late rank may be stuck for good, so this rank's shutdown must not wait for it.
  if (failure_.error == timed_out()) job_.connections().suspect(job_rank);
  const bool is_its_doing = failure_.error == Error::peer_closed ||
                            failure_.error == Error::collective_cancelled ||
                            is_of_own_memory(failure_.error);
  if (is_its_doing && failure_.rank != group_.rank()) job_.launcher().blame(job_rank);
}

}  // namespace halyard::collective

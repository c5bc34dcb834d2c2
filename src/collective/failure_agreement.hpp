#pragma once

#include <functional>

#include "collective/job_resources.hpp"
#include "collective/on_node/ring.hpp"

namespace halyard::collective {

/// Settles on the one failure that ends a communicator's collectives, so that all ranks name the
/// same cause. Ranks of a ring read it there, and the others get a notice.
class FailureAgreement {
 public:
  /// `ring` may be null. `on_failure` is called once.
  FailureAgreement(JobResources& resources, const job::Group& group, Ring* ring,
                   std::function<void()> on_failure);

  /// Holds no error until a failure is settled.
  [[nodiscard]] const Failure& failure() const { return failure_; }

  /// Takes up the failure that another rank has posted on the ring, if there is one.
  void read_ring() {
    if (ring_ != nullptr && ring_->has_failure()) [[unlikely]]
      propose(ring_->failure_record().failure());
  }

  /// Settles on `failure`, unless an earlier failure on the ring or a death takes precedence.
  void propose(const Failure& failure);

  /// Like `propose`, but this rank reports `failure` from now on, whatever was settled.
  void impose(const Failure& failure) {
    propose(failure);
    failure_ = failure;
  }

  /// Fails for `rank`'s leave after a delay, because a rank often leaves over a failure elsewhere.
  void suspect_leave(int rank);
  /// Ends the delay of `suspect_leave`, if one is running.
  void settle_now();

  /// Records a failure for this rank alone, without calling `on_failure`.
  void close(const error_code& reason);

 private:
  void settle_if_known();
  void spread() const;
  void blame() const;

  JobResources& resources_;
  job::Job& job_;
  const job::Group& group_;
  /// Shared, because the job drops its pointer when this process leaves.
  std::shared_ptr<job::NodeControlBlock> control_block_ = job_.control_block();
  Ring* ring_;
  std::function<void()> on_failure_;
  int leaver_ = kNobody;
  CallbackTimer settling_{[this] { settle_if_known(); }};
  Failure failure_;
};

/// True for errors that this rank's own memory or device causes.
inline bool is_of_own_memory(const error_code& error) {
  return error == Error::device_failure || error == Error::out_of_memory;
}

}  // namespace halyard::collective

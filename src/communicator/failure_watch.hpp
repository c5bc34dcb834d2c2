#pragma once

#include <functional>
#include <vector>

#include "communicator/state.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {

/// While it lives, it reports once that `parent` has failed, or that one of `job_ranks`, which are
/// members of `parent`, has died.
class FailureWatch final : PointToPoint {
 public:
  using Report = std::function<void(const error_code&)>;

  FailureWatch(CommunicatorState& parent, std::vector<int> job_ranks, Report report)
      : parent_{parent}, job_ranks_{std::move(job_ranks)}, report_{std::move(report)} {
    const Scheduler::Guard guard{parent_.job().engine()};
    parent_.add(*this);
    parent_.check(*this);
  }

  FailureWatch(const FailureWatch&) = delete;
  FailureWatch& operator=(const FailureWatch&) = delete;
  ~FailureWatch() {
    const Scheduler::Guard guard{parent_.job().engine()};
    leave_list<PointToPoint>(*this);
  }

 private:
  [[nodiscard]] int needed_rank() const override {
    for (const int rank : job_ranks_) {
      if (parent_.job().is_dead(rank)) return parent_.group().rank_of(rank);
    }
    return kNoRank;
  }

  void fail(const error_code& obstacle) override { report_(obstacle); }

  CommunicatorState& parent_;
  std::vector<int> job_ranks_;
  Report report_;
};

inline FailureWatch::Report fail_collectives_of(const Communicator& handle) {
  return [&state = communicator_behind(handle)](const error_code& error) {
    state.collectives().fail({.error = error});
  };
}

/// Runs blocking operations, one at a time, until it is told of a failure.
class InterruptibleCalls {
 public:
  explicit InterruptibleCalls(messaging::Engine& engine) : engine_{engine} {}

  /// For a `FailureWatch`.
  FailureWatch::Report interrupter() {
    return [this](const error_code& error) {
      if (failure_) return;
      failure_ = error;
      if (current_ != nullptr && !current_->test()) current_->pending->cancel(error);
    };
  }

  /// `start` gets `request` under the worker lock. Throws the failure, or the request's error.
  template <class Start>
  void run(Request& request, Start start) {
    const Scheduler::Guard guard{engine_};
    if (failure_) throw system_error{failure_};
    start(request);
    current_ = &request;
    engine_.wait_for(request, guard);
    current_ = nullptr;
    if (request.error) throw system_error{failure_ ? failure_ : request.error};
  }

 private:
  messaging::Engine& engine_;
  error_code failure_;
  Request* current_ = nullptr;
};

}  // namespace halyard::communicator

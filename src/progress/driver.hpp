#pragma once

#include <memory>

namespace halyard {

/// Gets a scheduler its turns on the user's executor. All but `hold_work` need the worker lock.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// Asks for a turn, and keeps the executor running until the scheduler is idle.
  virtual void schedule() = 0;

  /// True if `schedule` would have nothing to do.
  [[nodiscard]] bool is_scheduled() const { return scheduled_ && has_work_; }

  /// Keeps the executor running for as long as the result lives.
  virtual std::shared_ptr<void> hold_work() = 0;

  /// The scheduler's descriptor is about to close.
  virtual void release_descriptor() = 0;

  /// The execution context is going away: lets go of all that belongs to it.
  virtual void abandon() = 0;

 protected:
  bool scheduled_ = false;  // A turn is posted or running.
  bool has_work_ = false;
};

}  // namespace halyard

#pragma once

#include <halyard/messaging/worker.hpp>
#include <memory>

namespace halyard {

/// Polls a worker for as long as it lives, and sleeps while there is no traffic. So peers are
/// answered, and pending operations move, while the program computes. It runs no handler, and does
/// not keep the executor running.
class HALYARD_API ProgressThread {
 public:
  explicit ProgressThread(Worker& worker);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

 private:
  class State;

  std::shared_ptr<State> state_;
};

}  // namespace halyard

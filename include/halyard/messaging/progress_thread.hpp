#pragma once

#include <halyard/messaging/worker.hpp>
#include <memory>

namespace halyard {

/// A thread that polls a worker while this object lives, so that peers are answered and pending
/// operations advance while the program computes. It sleeps while there is no traffic, runs no
/// handler, and does not keep the executor running.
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

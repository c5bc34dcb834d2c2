#pragma once

#include <halyard/messaging/detail/descriptors.hpp>
#include <memory>
#include <thread>

#include "core/file_descriptor.hpp"

namespace halyard::messaging {

/// Polls a worker whenever no other thread has for a few milliseconds. Unlike a `ProgressThread` it
/// never waits for the worker lock and never spins, so it does not slow a thread that polls often.
class HALYARD_API StandbyThread {
 public:
  /// `target` is any object of the worker, which must not end before this thread.
  explicit StandbyThread(const detail::Object& target);
  StandbyThread(const StandbyThread&) = delete;
  StandbyThread& operator=(const StandbyThread&) = delete;
  ~StandbyThread();

 private:
  enum class Next : std::uint8_t { rest, await_event, poll };

  void run();
  Next take_over();

  Scheduler& scheduler_;
  int events_ = -1;
  unsigned steps_seen_ = 0;
  FileDescriptor stop_;
  std::thread thread_;
};

}  // namespace halyard::messaging

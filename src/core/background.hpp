#pragma once

#include <sys/eventfd.h>

#include <future>
#include <memory>
#include <utility>

#include "core/file_descriptor.hpp"
#include "core/floating_point.hpp"
#include "core/thread.hpp"

namespace halyard {

/// Runs a function that cannot be interrupted, such as the system's resolver, on a thread of its
/// own. The destructor does not wait: the thread finishes alone.
template <class Result>
class Background {
 public:
  template <class Function>
  explicit Background(Function function)
      : finished_{std::make_shared<FileDescriptor>(::eventfd(0, EFD_CLOEXEC), "eventfd")} {
    std::packaged_task<Result()> task{std::move(function)};
    result_ = task.get_future();
    start_thread([finished = finished_, task = std::move(task)]() mutable {
      const MaskedTraps masked;
      task();
      finished->signal();
    }).detach();
  }

  /// A file descriptor that becomes readable once `result` will not block.
  [[nodiscard]] int descriptor() const { return finished_->number(); }

  /// Throws what the function threw.
  Result result() { return result_.get(); }

 private:
  std::shared_ptr<FileDescriptor> finished_;
  std::future<Result> result_;
};

}  // namespace halyard

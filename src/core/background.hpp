#pragma once

#include <sys/eventfd.h>

#include <future>
#include <memory>
#include <mutex>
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
  explicit Background(Function function) {
    std::packaged_task<Result()> task{std::move(function)};
    result_ = task.get_future();
    start_thread([finished = finished_, task = std::move(task)]() mutable {
      const MaskedTraps masked;
      task();
      const std::scoped_lock lock{finished->mutex};
      if (finished->event.is_open()) finished->event.signal();
    }).detach();
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  // Closes the descriptor now, and not whenever the thread gets to its end.
  ~Background() {
    const std::scoped_lock lock{finished_->mutex};
    finished_->event = FileDescriptor{};
  }

  /// A file descriptor that becomes readable once `result` will not block.
  [[nodiscard]] int descriptor() const { return finished_->event.number(); }

  /// Throws what the function threw.
  Result result() { return result_.get(); }

 private:
  struct Finished {
    std::mutex mutex;
    FileDescriptor event{::eventfd(0, EFD_CLOEXEC), "eventfd"};
  };

  std::shared_ptr<Finished> finished_ = std::make_shared<Finished>();
  std::future<Result> result_;
};

}  // namespace halyard

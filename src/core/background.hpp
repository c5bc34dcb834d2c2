#pragma once

#include <sys/eventfd.h>

#include <csignal>
#include <future>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "core/descriptor.hpp"

namespace halyard {

/// Runs a function that cannot be interrupted, such as the system's resolver, on a thread of its
/// own. Destroying this only leaves that thread to finish alone.
template <class Result>
class Background {
 public:
  template <class Function>
  explicit Background(Function function)
      : finished_{std::make_shared<Descriptor>(::eventfd(0, EFD_CLOEXEC), "eventfd")} {
    std::packaged_task<Result()> task{std::move(function)};
    result_ = task.get_future();
    try {
      std::thread{[finished = finished_, task = std::move(task)]() mutable {
        sigset_t all{};  // The program's signals are for its own threads.
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
        task();
        finished->signal();
      }}.detach();
    } catch (const std::system_error& error) {
      throw system_error{error.code().value(), boost::system::system_category(),
                         "starting a thread"};
    }
  }

  /// Readable once `result` will not block.
  [[nodiscard]] int descriptor() const { return finished_->number(); }

  /// Throws what the function threw.
  Result result() { return result_.get(); }

 private:
  std::shared_ptr<Descriptor> finished_;
  std::future<Result> result_;
};

}  // namespace halyard

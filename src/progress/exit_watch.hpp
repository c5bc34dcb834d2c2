#pragma once

#include <poll.h>
#include <sys/epoll.h>

#include <utility>

#include "core/intrusive_list.hpp"
#include "progress/poller.hpp"

namespace halyard {

/// Tells any number of listeners when another process has exited.
class ExitWatch {
 public:
  struct Listener : ListHook<> {
    explicit Listener(std::function<void()> callback) : on_exit{std::move(callback)} {}
    std::function<void()> on_exit;
  };

  /// `process` is a pidfd. Throws a system error.
  ExitWatch(Poller& poller, FileDescriptor process)
      : process_{std::move(process)}, watch_{poller, [this] { tell_listeners(); }} {
    watch_.start(process_.number(), EPOLLIN | EPOLLONESHOT);
  }

  /// The listener is called from the loop, also if the process has exited already.
  void add(Listener& listener) {
    listeners_.push_back(listener);
    if (has_fired_) watch_.start(process_.number(), EPOLLIN | EPOLLONESHOT);
  }

  /// Asks the kernel.
  [[nodiscard]] bool has_exited() const {
    pollfd exit{.fd = process_.number(), .events = POLLIN, .revents = 0};
    return ::poll(&exit, 1, 0) != 0;
  }

 private:
  void tell_listeners() {
    has_fired_ = true;
    // From a list of its own, because a listener may destroy this watch.
    List<Listener> due;
    due.swap(listeners_);
    while (!due.empty()) {
      const Listener& listener = due.front();
      due.pop_front();
      listener.on_exit();
    }
  }

  FileDescriptor process_;
  Watch watch_;
  List<Listener> listeners_;
  bool has_fired_ = false;
};

}  // namespace halyard

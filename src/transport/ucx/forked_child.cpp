#include "transport/ucx/forked_child.hpp"

#include <pthread.h>
#include <sys/timerfd.h>
#include <ucs/sys/event_set.h>
#include <ucs/time/time_def.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include "core/explained.hpp"
#include "core/file_descriptor.hpp"
#include "core/fork.hpp"
#include "core/text.hpp"
#include "core/thread.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/imports.hpp"
#include "transport/ucx/process_hooks.hpp"

namespace halyard::ucx {
namespace {

/// Does the work of UCX's own event thread, for the rest of the process's life. UCX knows a handler
/// by an id, which is its file descriptor unless the handler is a timer's.
class EventThread {
 public:
  EventThread() {
    check(ucs_event_set_create(&events_), "creating an event set");
    try {
      thread_ = start_thread([this] { run(); });
    } catch (...) {
      ucs_event_set_cleanup(events_);
      throw;
    }
  }

  [[nodiscard]] bool is_current() const { return std::this_thread::get_id() == thread_.get_id(); }

  ucs_status_t add(int id, int descriptor, ucs_event_set_types_t events) {
    return ucs_event_set_add(events_, descriptor, events, as_pointer(id));
  }
  ucs_status_t modify(int descriptor, ucs_event_set_types_t events) {
    return ucs_event_set_mod(events_, descriptor, events, as_pointer(descriptor));
  }
  ucs_status_t remove(int descriptor) { return ucs_event_set_del(events_, descriptor); }

  ucs_status_t add_timer(int id, ucs_time_t interval) {
    constexpr std::int64_t second = 1'000'000'000;
    const auto nanoseconds = static_cast<std::int64_t>(static_cast<double>(interval) /
                                                       ucs_get_cpu_clocks_per_sec() * second);
    const timespec period{.tv_sec = nanoseconds / second, .tv_nsec = nanoseconds % second};
    const itimerspec times{.it_interval = period, .it_value = period};
    ucs_status_t status = UCS_ERR_IO_ERROR;
    const error_code error = attempt([&] {
      FileDescriptor timer{::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
                           "timerfd"};
      const int number = timer.number();
      const std::scoped_lock lock{mutex_};
      timers_[id] = std::move(timer);
      if (::timerfd_settime(number, 0, &times, nullptr) == 0) {
        status = add(id, number, UCS_EVENT_SET_EVREAD);
      }
    });
    return error ? UCS_ERR_NO_RESOURCE : status;
  }

  ucs_status_t remove_timer(int id) {
    const std::scoped_lock lock{mutex_};
    const auto timer = timers_.extract(id);
    return timer.empty() ? UCS_ERR_NO_ELEM : remove(timer.mapped().number());
  }

 private:
  static void* as_pointer(int id) {
    return reinterpret_cast<void*>(std::intptr_t{id});  // NOLINT(performance-no-int-to-ptr)
  }

  void run() {
    const auto on_event = [](void* id, ucs_event_set_types_t events, void* self) {
      static_cast<EventThread*>(self)->dispatch(
          static_cast<int>(reinterpret_cast<std::intptr_t>(id)), events);
    };
    for (ucs_status_t status = UCS_OK; !UCS_STATUS_IS_ERR(status);) {
      unsigned most = 1;
      status = ucs_event_set_wait(events_, &most, -1, on_event, this);
    }
  }

  void dispatch(int id, ucs_event_set_types_t events) {
    if (const std::scoped_lock lock{mutex_}; timers_.contains(id)) timers_[id].clear();
    // No progress means that another thread is inside that worker. The file descriptor stays ready
    // until it has left.
    if (ucs_async_dispatch_handlers(&id, 1, events) == UCS_ERR_NO_PROGRESS) {
      std::this_thread::yield();
    }
  }

  ucs_sys_event_set_t* events_ = nullptr;
  std::mutex mutex_;
  std::map<int, FileDescriptor> timers_;
  std::thread thread_;
};

std::atomic<EventThread*> event_thread{nullptr};

void use_event_thread(AsyncOperations& operations) {
  operations.is_from_async = [] { return event_thread.load()->is_current() ? 1 : 0; };
  operations.add_event_fd = [](void*, int descriptor, ucs_event_set_types_t events) {
    return event_thread.load()->add(descriptor, descriptor, events);
  };
  operations.remove_event_fd = [](void*, int descriptor) {
    return event_thread.load()->remove(descriptor);
  };
  operations.modify_event_fd = [](void*, int descriptor, ucs_event_set_types_t events) {
    return event_thread.load()->modify(descriptor, events);
  };
  operations.add_timer = [](void*, int id, ucs_time_t interval) {
    return event_thread.load()->add_timer(id, interval);
  };
  operations.remove_timer = [](void*, int id) { return event_thread.load()->remove_timer(id); };
}

constexpr std::uint32_t kNotStarted = UINT32_MAX;
/// The `fork_depth` of the process that has UCX's event thread.
constinit std::atomic<std::uint32_t> started_at{kNotStarted};

int start_ucx_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                     void* argument) {
  std::uint32_t expected = kNotStarted;
  started_at.compare_exchange_strong(expected, fork_depth());
  return ::pthread_create(thread, attributes, run, argument);
}

// Watches for UCX's thread, because another library of the program may be the one to start UCX.
[[gnu::constructor]] void watch_ucx_threads() {
  redirect_in_libucs("pthread_create", start_ucx_thread);
}

}  // namespace

void recover_from_fork() {
  static std::mutex mutex;
  const Call call;  // The new thread inherits its floating-point mask.
  const std::scoped_lock lock{mutex};
  if (started_at != kNotStarted && started_at != fork_depth()) {
    if (!has_known_async_operations()) {
      throw system_error{Error::transport_failure,
                         concat("UCX ", ucp_get_version_string(), " cannot start again in the ",
                                "child of a process that has used it; call exec after fork")};
    }
    event_thread = new EventThread;
    ucs_async_global_init();
    if (ucs_rcache_atfork_disable != nullptr) ucs_rcache_atfork_disable();
    use_event_thread(ucs_async_thread_spinlock_ops);
    use_event_thread(ucs_async_thread_mutex_ops);
  }
  started_at = fork_depth();
}

bool has_recovered_from_fork() { return event_thread != nullptr; }

}  // namespace halyard::ucx

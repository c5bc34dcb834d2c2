#include "memory/cuda/device_wide.hpp"

#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "core/explained.hpp"
#include "core/thread.hpp"
#include "memory/per_process.hpp"

namespace halyard::cuda {
namespace {

class DeviceWideCalls {
 public:
  using Time = std::chrono::steady_clock::time_point;

  void add(HeldStream& stream) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return running_ == 0; });
    start();
    if (!is_looking_) changed_.notify_all();
    held_.push_back(stream);
  }

  void remove(HeldStream& stream) {
    const std::scoped_lock lock{mutex_};
    leave_list<HeldStream>(stream);
    if (held_.empty() && (!posted_.empty() || awaiting_release_ != 0)) changed_.notify_all();
  }

  bool is_any_held() {
    const std::scoped_lock lock{mutex_};
    return !held_.empty();
  }

  bool try_run(const std::function<void()>& calls) {
    std::unique_lock lock{mutex_};
    if (!held_.empty()) return false;
    if (const error_code error = run(calls, lock)) throw system_error{error};
    return true;
  }

  // The waiting thread may be the one that would release them, so it does not try again soon.
  bool await_release() {
    constexpr std::chrono::seconds patience{2};
    std::unique_lock lock{mutex_};
    const Time now = std::chrono::steady_clock::now();
    if (held_.empty() || now < next_await_) return false;
    ++awaiting_release_;
    const bool is_released = changed_.wait_for(lock, patience, [&] { return held_.empty(); });
    --awaiting_release_;
    if (!is_released) next_await_ = now + (10 * patience);
    return is_released;
  }

  void post(std::function<void()> calls, Time due) {
    const std::scoped_lock lock{mutex_};
    posted_.emplace(due, std::move(calls));
    std::ignore = attempt([&] { start(); });  // Otherwise they wait for the next try.
    changed_.notify_all();
  }

 private:
  void start() {
    if (has_thread_) return;
    start_thread([this] { serve(); }).detach();
    has_thread_ = true;
    // The driver shuts down at exit too, but after this.
    std::ignore = std::atexit([] { per_process<DeviceWideCalls>().stop(); });
  }

  void stop() {
    std::unique_lock lock{mutex_};
    is_stopped_ = true;
    changed_.wait(lock, [&] { return running_ == 0; });
  }

  [[noreturn]] void serve() {
    for (std::unique_lock lock{mutex_};;) {
      const Time now = std::chrono::steady_clock::now();
      if (now >= next_look_) {
        for (HeldStream& stream : held_) stream.look();
        is_looking_ = !held_.empty();
        next_look_ = now + HeldStream::kLookInterval;
      }
      const bool may_run = held_.empty() && !posted_.empty() && !is_stopped_;
      const Time due = may_run ? posted_.begin()->first : Time::max();
      is_looking_ |= !held_.empty();
      if (due <= now) {
        std::ignore = run(std::move(posted_.extract(posted_.begin()).mapped()), lock);
      } else if (may_run || is_looking_) {
        changed_.wait_until(lock, is_looking_ ? std::min(due, next_look_) : due);
      } else {
        changed_.wait(lock);
      }
    }
  }

  error_code run(std::function<void()> calls, std::unique_lock<std::mutex>& lock) {
    ++running_;
    lock.unlock();
    const error_code error = attempt([&] { std::exchange(calls, nullptr)(); });
    lock.lock();
    if (--running_ == 0) changed_.notify_all();
    return error;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  List<HeldStream, HeldStream> held_;
  std::multimap<Time, std::function<void()>> posted_;
  Time next_look_;
  Time next_await_;
  int running_ = 0;
  int awaiting_release_ = 0;
  bool has_thread_ = false;
  bool is_looking_ = false;
  bool is_stopped_ = false;
};

}  // namespace

void HeldStream::begin() { per_process<DeviceWideCalls>().add(*this); }

void HeldStream::end() { per_process<DeviceWideCalls>().remove(*this); }

bool is_any_stream_held() { return per_process<DeviceWideCalls>().is_any_held(); }

bool try_device_wide(const std::function<void()>& calls) {
  return per_process<DeviceWideCalls>().try_run(calls);
}

bool await_release_of_streams() { return per_process<DeviceWideCalls>().await_release(); }

void post_device_wide(std::function<void()> calls, std::chrono::milliseconds delay) {
  per_process<DeviceWideCalls>().post(std::move(calls), std::chrono::steady_clock::now() + delay);
}

}  // namespace halyard::cuda

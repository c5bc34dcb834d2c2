#include "device/hold.hpp"

#include <deque>
#include <halyard/memory/buffer.hpp>
#include <mutex>
#include <vector>

#include "device/own_kernel.hpp"
#include "device/profiler_range.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/cuda/programs_copies.hpp"
#include "memory/per_process.hpp"

namespace halyard {

/// The words are never freed, because a device may read them at any later time.
class Hold::Spares {
 public:
  Words* take(Device device) {
    const std::scoped_lock lock{mutex_};
    if (unused_.empty()) return fresh(device);
    Words* const words = unused_.front();
    unused_.pop_front();
    if (std::atomic_ref{words->reached} == words->released) return words;
    // A queue that was released early has yet to write its word, which would mislead the next hold.
    unused_.push_back(words);
    return fresh(device);
  }

  void give_back(Words* words) {
    const std::scoped_lock lock{mutex_};
    unused_.push_back(words);
  }

 private:
  Words* fresh(Device device) {
    constexpr std::size_t page = 4096;
    if (fresh_.empty())
      fresh_ = pages_.emplace_back(MemoryKind::pinned, page, device).as_span<Words>();
    Words* const words = &(fresh_.front() = {});
    fresh_ = fresh_.subspan(1);
    return words;
  }

  std::mutex mutex_;
  std::deque<Words*> unused_;
  std::vector<Buffer> pages_;
  std::span<Words> fresh_;
};

Hold::Hold(QueueRef queue, std::chrono::nanoseconds patience)
    : device_{queue.device_id()}, most_looks_unattended_{1 + (patience / kLookInterval)} {
  const ProfilerRange range{"hold a queue"};
  const Device device{device_};
  const cuda::Scope scope{device_};
  cuda::require_no_capture(queue.native_handle());
  OwnKernel::load_all(device);
  cuda::make_copies_synchronous(device_);
  words_ = per_process<Spares>().take(device);
  count_ = words_->released + 1;
  try {
    begin();
    cuda::check(cuda::driver().stream_write(queue.native_handle(), &words_->reached, count_, 0),
                "marking a place in a queue");
    cuda::check(
        cuda::driver().stream_wait_for_word(queue.native_handle(), &words_->released, count_, 0),
        "holding a queue");
  } catch (...) {
    end();
    throw;
  }
}

Hold::~Hold() {
  end();
  release();
  per_process<Spares>().give_back(words_);
}

bool Hold::is_reached() const { return std::atomic_ref{words_->reached} == count_; }

void Hold::release() { std::atomic_ref{words_->released} = count_; }

bool Hold::try_take() {
  State waiting = State::waiting;
  return is_reached() && cuda::have_copies_landed(device_) &&
         state_.compare_exchange_strong(waiting, State::taken);
}

bool Hold::finish() {
  State waiting = State::waiting;
  state_.compare_exchange_strong(waiting, State::taken);
  return !is_broken();
}

void Hold::look() {
  State waiting = State::waiting;
  if (++looks_unattended_ > most_looks_unattended_ && is_reached() &&
      state_.compare_exchange_strong(waiting, State::broken))
    release();
}

}  // namespace halyard

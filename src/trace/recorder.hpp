#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "memory/per_process.hpp"
#include "trace/event.hpp"

namespace halyard::trace {

class File;
class Timeline;

/// A ring of one worker's events, and the thread that formats them and writes them to the file. No
/// event is lost: a worker that fills the ring waits for that thread.
class Recorder {
 public:
  static constexpr std::uint64_t kCapacity = 32768;

  /// Throws a system error.
  explicit Recorder(const std::string& path);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // These need the worker lock.

  /// Stamps the event with the time.
  void record(const Event& event) {
    const std::uint64_t place = recorded_.load(std::memory_order_relaxed);
    if (place % kBetweenLooks == 0) [[unlikely]]
      make_room(place);
    // The writer's core has had the slots last, and the clock would wait for each such miss.
    const auto* const ahead = reinterpret_cast<const char*>(&ring_[(place + kAhead) % kCapacity]);
    __builtin_prefetch(ahead, 1);
    __builtin_prefetch(ahead + (sizeof(Event) / 2), 1);
    // The time first, so that the caller's stores to `event` have finished before it is copied.
    const std::int64_t time = now();
    Event& slot = ring_[place % kCapacity];
    slot = event;
    slot.time = time;
    recorded_.store(place + 1, std::memory_order_release);
  }

  /// The request whose `submit` is running, or its `Pending` once that is made, or null.
  const void*& submitting() { return submitting_; }
  void add_rank(int rank);
  /// What the file's times have more than the steady clock's. At first they follow the time of day.
  [[nodiscard]] std::int64_t shift() const { return shift_; }
  /// It also holds for the events that have not been written yet.
  void set_shift(std::int64_t shift) { shift_ = shift; }
  /// Whether some job sets the shift.
  bool& follows_a_clock() { return follows_a_clock_; }

  /// Writes all events so far. Any thread may call it.
  void flush();

 private:
  static constexpr std::uint64_t kBetweenLooks = kCapacity / 4;
  static constexpr std::uint64_t kAhead = 16;

  /// What a forked child must neither use nor destroy.
  struct Writer {
    std::mutex mutex;
    std::condition_variable changed;
    bool is_due = false;
    bool stops = false;
    /// Held while it formats and writes.
    std::mutex busy;
    std::thread thread;
  };

  void make_room(std::uint64_t place);
  void run();
  void write_text();

  std::vector<Event> ring_{kCapacity};
  std::atomic<std::uint64_t> recorded_ = 0;
  const void* submitting_ = nullptr;
  std::string ranks_;
  bool follows_a_clock_ = false;

  Provenance provenance_;
  File& file_;
  std::atomic<std::int64_t> shift_;
  std::unique_ptr<Timeline> timeline_;
  std::atomic<std::uint64_t> formatted_ = 0;
  bool has_failed_ = false;
  std::unique_ptr<Writer> writer_ = std::make_unique<Writer>();
};

}  // namespace halyard::trace

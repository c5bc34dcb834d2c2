#pragma once

#include <functional>
#include <queue>
#include <string>
#include <string_view>
#include <vector>

#include "core/flat_map.hpp"
#include "trace/event.hpp"

namespace halyard::trace {

/// Turns one worker's events into records of Chrome's trace format. It does no I/O.
///
/// Operations overlap, and arrows can only join the slices of threads. So each operation takes the
/// first free lane, which the format knows as a thread.
class Timeline {
 public:
  /// The text comes in blocks of this size, each with whole records. The kernel cuts the write of
  /// a killed process only between pages, so it leaves no half record.
  static constexpr std::size_t kBlock = 4096;

  /// `process` names the worker in the file. `shift` is added to each time.
  Timeline(std::uint32_t process, std::int64_t shift) : process_{process}, shift_{shift} {}

  /// Viewers sort the workers by `place`.
  void set_name(std::string_view name, int place);
  void set_shift(std::int64_t shift);
  void add(Event event);
  /// Starts the slices of operations that have been pending since before `time`, so that the trace
  /// of a process that hangs, or is killed, shows them.
  void show_pending(std::int64_t time);

  [[nodiscard]] std::size_t size() const { return text_.size(); }
  /// Pads the text to whole blocks, and hands it to `write`.
  void flush(const std::function<void(std::string_view)>& write);

 private:
  struct Open {
    Event begin;
    std::uint32_t lane = 0;
    bool is_shown = false;
    /// The phases are written up to `phases_end`. From there to `moving_end` it has moved data.
    std::int64_t phases_end = 0;
    std::int64_t moving_end = 0;
    int awaited = kNobody;
  };

  class Record;

  void begin(const Event& event);
  void note_moving(Open& open, std::int64_t from, std::int64_t to);
  void end(Open& open, const Event& event);
  void add_phase(Open& open, bool moves, std::int64_t until);
  void add_arrow(const Open& open, const Event& all, std::int64_t end_time);
  [[nodiscard]] Record start_record(char phase, std::string_view name, std::uint32_t lane,
                                    std::int64_t time) const;
  void append(const Record& record);
  void pad();

  std::uint32_t process_;
  std::int64_t shift_;
  /// The time of the last event. All times that it keeps have been shifted.
  std::int64_t latest_ = INT64_MIN;
  FlatMap<const void*, Open> open_;
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> free_lanes_;
  std::uint32_t lanes_ = 0;
  /// How many eager messages each stream and tag has had. They arrive in the order of their sends.
  FlatMap<std::uint64_t, std::uint64_t> eager_counts_;
  std::string text_;
};

}  // namespace halyard::trace

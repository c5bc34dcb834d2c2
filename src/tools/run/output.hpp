#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "core/descriptor.hpp"

namespace halyard::run {

/// One of halyard-run's own output streams, which several writers share.
class Sink {
 public:
  explicit Sink(int descriptor) : descriptor_{descriptor} {}

  /// If another writer left a line unfinished, that is ended first. Each line gets the `tag`.
  void write(const void* writer, std::string_view text, std::string_view tag = {});

  [[nodiscard]] bool is_in_line_of(const void* writer) const { return in_mid_line_ == writer; }
  /// Nobody reads it any more.
  [[nodiscard]] bool broken() const { return broken_; }
  /// The error number of a write that failed for any other reason, or zero.
  [[nodiscard]] int trouble() const { return trouble_; }

 private:
  void put(std::string_view text);

  int descriptor_;
  const void* in_mid_line_ = nullptr;
  bool broken_ = false;
  int trouble_ = 0;
};

/// Passes a rank's pipe or pseudo-terminal on to a sink, in whole lines.
class Output {
 public:
  using Clock = std::chrono::steady_clock;

  /// An unfinished line waits for its end for `patience`, or else for good.
  Output(Descriptor pipe, Sink& sink, std::optional<Clock::duration> patience, std::string tag);

  /// Negative once the pipe has ended.
  [[nodiscard]] int descriptor() const { return pipe_.number(); }

  /// False if nothing was there.
  bool pass_on();
  /// An unfinished line is held, which `pass_on_prompt` will pass on when its time has come.
  [[nodiscard]] bool holds_prompt() const { return patience_ && !held_.empty(); }
  void pass_on_prompt();
  /// Passes on what has been written so far.
  void catch_up();
  /// Passes on all that is left, and closes the pipe.
  void finish();

 private:
  Descriptor pipe_;
  Sink* sink_;
  std::optional<Clock::duration> patience_;
  std::string tag_;
  std::string held_;
  Clock::time_point held_since_;
};

}  // namespace halyard::run

#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "core/file_descriptor.hpp"

namespace halyard::run {

/// One of halyard-run's own output streams, which several writers share.
class Sink {
 public:
  explicit Sink(int descriptor) : descriptor_{descriptor} {}

  /// If another writer left a line unfinished, that is ended first. Each line gets the `tag`.
  void write(const void* writer, std::string_view text, std::string_view tag = {});

  [[nodiscard]] bool is_in_line_of(const void* writer) const { return in_mid_line_ == writer; }
  /// True once nothing more can be written, usually because the reader has gone.
  [[nodiscard]] bool broken() const { return broken_; }
  /// The errno of a write that failed for another reason than a closed pipe, or zero.
  [[nodiscard]] int write_error() const { return write_error_; }

 private:
  void put(std::string_view text);

  int descriptor_;
  const void* in_mid_line_ = nullptr;
  bool broken_ = false;
  int write_error_ = 0;
};

/// Passes a rank's pipe or pseudo-terminal on to a sink, in whole lines.
class Output {
 public:
  using Clock = std::chrono::steady_clock;

  /// An unfinished line is held back for `patience`, or without one until its end comes.
  Output(FileDescriptor pipe, Sink& sink, std::optional<Clock::duration> patience, std::string tag);

  /// Negative once the pipe has ended.
  [[nodiscard]] int descriptor() const { return pipe_.number(); }

  /// Reads once, and passes on the whole lines. False if there was nothing to read.
  bool pass_on();
  /// True if an unfinished line is held back, which `pass_on_prompt` passes on after `patience`.
  [[nodiscard]] bool holds_prompt() const { return patience_ && !held_.empty(); }
  void pass_on_prompt();
  /// Passes on what has been written so far.
  void catch_up();
  /// Passes on all that is left, and closes the pipe.
  void finish();

 private:
  FileDescriptor pipe_;
  Sink* sink_;
  std::optional<Clock::duration> patience_;
  std::string tag_;
  std::string held_;
  Clock::time_point held_since_;
};

}  // namespace halyard::run

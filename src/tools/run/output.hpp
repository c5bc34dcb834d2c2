#pragma once

#include <string>
#include <string_view>

#include "core/descriptor.hpp"

namespace halyard::run {

/// One of halyard-run's own output streams, which several writers share.
class Sink {
 public:
  explicit Sink(int descriptor) : descriptor_{descriptor} {}

  /// If another writer left a line unfinished, that is ended first.
  void write(const void* writer, std::string_view text);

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

/// Passes a rank's pipe on to a sink, in whole lines.
class Output {
 public:
  /// With `prompts`, an unfinished line does not wait for its end.
  Output(Descriptor pipe, Sink& sink, bool prompts);

  /// Negative once the pipe has ended.
  [[nodiscard]] int descriptor() const { return pipe_.number(); }

  /// False if nothing was there.
  bool pass_on();
  /// Passes on all that is left, and closes the pipe.
  void finish();

 private:
  Descriptor pipe_;
  Sink* sink_;
  bool prompts_;
  std::string held_;
};

}  // namespace halyard::run

#pragma once

#include <chrono>

namespace halyard {

/// How long an operation may take, counted from its start. Any `std::chrono::duration` converts.
class Timeout {
 public:
  /// No limit.
  constexpr Timeout() = default;

  /// A negative time counts as zero, and over a century as no limit.
  template <class Rep, class Period>
  constexpr Timeout(std::chrono::duration<Rep, Period> time) {
    const std::chrono::duration<double> seconds = time;
    if (seconds <= std::chrono::seconds{0}) {
      duration_ = {};
    } else if (seconds < std::chrono::years{100}) {
      duration_ = std::chrono::duration_cast<std::chrono::nanoseconds>(time);
    }
  }

  [[nodiscard]] constexpr bool limited() const { return duration_ != kUnlimited; }
  [[nodiscard]] constexpr std::chrono::nanoseconds duration() const { return duration_; }

 private:
  static constexpr auto kUnlimited = std::chrono::nanoseconds::max();

  std::chrono::nanoseconds duration_ = kUnlimited;
};

}  // namespace halyard

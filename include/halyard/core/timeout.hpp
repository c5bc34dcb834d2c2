#pragma once

#include <chrono>
#include <cstdint>

namespace halyard {

/// How long an operation may take, counted from its start. Any `std::chrono::duration` converts.
class Timeout {
 public:
  /// No limit.
  constexpr Timeout() = default;

  /// A negative time counts as zero, and over a century as no limit.
  template <class Rep, class Period>
  constexpr Timeout(std::chrono::duration<Rep, Period> time) {
    if (time <= time.zero()) {
      duration_ = {};
    } else if (is_under_a_century(time)) {
      duration_ = std::chrono::duration_cast<std::chrono::nanoseconds>(time);
    }
  }

  [[nodiscard]] constexpr bool limited() const { return duration_ != kUnlimited; }
  [[nodiscard]] constexpr std::chrono::nanoseconds duration() const { return duration_; }

 private:
  static constexpr auto kUnlimited = std::chrono::nanoseconds::max();

  // Integers are compared as integers: converting one to double could fire the inexact trap.
  template <class Rep, class Period>
  static constexpr bool is_under_a_century(std::chrono::duration<Rep, Period> time) {
    constexpr double century =
        std::chrono::duration<double, Period>{std::chrono::years{100}}.count();
    if constexpr (std::chrono::treat_as_floating_point_v<Rep>) {
      return time.count() < century;
    } else {
      constexpr auto ticks = century < 0x1p64 ? static_cast<std::uint64_t>(century) : UINT64_MAX;
      return static_cast<std::uint64_t>(time.count()) < ticks;
    }
  }

  std::chrono::nanoseconds duration_ = kUnlimited;
};

}  // namespace halyard

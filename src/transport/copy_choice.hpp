#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace halyard::transport {

/// Chooses between two copies through shared memory and one by the kernel, by timing both. Which is
/// faster depends on the processor, on where the two cores lie, on whether both are free, and on
/// which cache has the data. It mostly takes the faster way, and tries the other now and then.
class CopyChoice {
 public:
  CopyChoice() = default;
  explicit CopyChoice(bool first_guess) : kernel_is_faster_{first_guess} {}

  /// The way for the next transfer.
  [[nodiscard]] bool by_kernel() const { return kernel_is_faster_ != is_trying_; }

  /// Takes another's choice, and starts a new turn with it.
  void follow(bool by_kernel) { *this = CopyChoice{by_kernel}; }

  /// False while `note` would ignore the time.
  [[nodiscard]] bool needs_time() const { return left_ <= kTimed; }

  /// Counts a transfer that has ended.
  void note(bool was_by_kernel, std::uint64_t bytes, std::chrono::nanoseconds time);

 private:
  /// The last transfers of a turn are timed. Those before them warm the caches up.
  static constexpr unsigned kTimed = 5;
  static constexpr unsigned kTrial = kTimed + 1;
  static constexpr unsigned kShortestTurn = 16;

  void end_trial(std::uint32_t cost);

  bool kernel_is_faster_ = false;
  bool is_trying_ = false;
  unsigned left_ = kShortestTurn;
  unsigned turn_ = kShortestTurn;
  /// Picoseconds for a byte: the median of the faster way's last turn, and each of this turn's.
  std::uint32_t to_beat_ = 0;
  std::array<std::uint32_t, kTimed> costs_{};
};

/// A `CopyChoice` for each range of sizes.
class CopyChoices {
 public:
  /// Below this size, the system call alone takes longer than a second copy.
  static constexpr std::size_t kSmallest = std::size_t{16} << 10U;
  static constexpr std::size_t kRanges = 6;

  explicit CopyChoices(bool first_guess = false) { choices_.fill(CopyChoice{first_guess}); }

  static std::size_t range_of(std::uint64_t size);
  CopyChoice& of(std::uint64_t size) { return choices_.at(range_of(size)); }

 private:
  std::array<CopyChoice, kRanges> choices_;
};

}  // namespace halyard::transport

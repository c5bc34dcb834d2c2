#pragma once

#include <atomic>
#include <cstdint>
#include <halyard/collective/status.hpp>

#include "core/explained.hpp"
#include "core/rank.hpp"
#include "progress/observer.hpp"

namespace halyard::communicator {

/// The lock on a rank's part of a window, in shared memory. It is all zeros while it is free.
class LockWord {
 public:
  [[nodiscard]] bool is_open_to(LockMode mode) const { return admits(word_, mode); }
  /// `kNobody` unless it is held exclusively.
  [[nodiscard]] int holder() const {
    const std::uint32_t word = word_;
    return (word & kExclusive) == 0 ? kNobody : static_cast<int>(word & (kHolderDied - 1));
  }

  bool try_take(LockMode mode, int rank) {
    const std::uint32_t own = kExclusive | static_cast<std::uint32_t>(rank);
    for (std::uint32_t word = word_; admits(word, mode);) {
      if (word_.compare_exchange_weak(word, mode == LockMode::shared ? word + 1 : own)) return true;
    }
    return false;
  }

  void give_back(LockMode mode) {
    if (mode == LockMode::shared) {
      --word_;
    } else {
      word_ = 0;
    }
  }

  /// For a holder that will never give it back.
  void abandon() { word_ |= kAbandoned; }
  /// The same for a dead one. A waiter may see this before it hears of the death itself.
  void abandon_for_dead() { word_ |= kAbandoned | kHolderDied; }
  [[nodiscard]] bool has_holder_died() const { return (word_ & kHolderDied) != 0; }
  /// Whether a wait for that mode would last for ever.
  [[nodiscard]] bool is_lost_to(LockMode mode) const {
    const std::uint32_t word = word_;
    return (word & kAbandoned) != 0 && !admits(word, mode);
  }

  /// `rank` is the one whose part this locks.
  [[nodiscard]] error_code explain_timeout(const error_code& timeout, int rank) const {
    const int only = holder();
    return explained(timeout,
                     concat("timed out waiting for the lock on rank ", rank, ", which ",
                            only == kNobody ? "is shared" : concat("rank ", only, " holds"),
                            Inquirer::diagnosis_in(timeout)));
  }

 private:
  /// With it, the low bits are the holder's rank. Otherwise they count the shared holders.
  static constexpr std::uint32_t kExclusive = 1U << 31U;
  static constexpr std::uint32_t kAbandoned = 1U << 30U;
  static constexpr std::uint32_t kHolderDied = 1U << 29U;

  static bool admits(std::uint32_t word, LockMode mode) {
    return mode == LockMode::shared ? (word & kExclusive) == 0 : word == 0;
  }

  std::atomic<std::uint32_t> word_;
};

}  // namespace halyard::communicator

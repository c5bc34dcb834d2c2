#pragma once

#include <algorithm>
#include <cstdint>
#include <halyard/core/counters.hpp>

#include "core/intrusive_list.hpp"
#include "protocol/outbox.hpp"

// The receiving side of flow control: how much each peer, and all of them, may store here.
namespace halyard::protocol {

class CreditWindow;
struct AllWindows;
struct Boosted;

/// The most bytes that a worker stores for all of its peers, which share it equally. Busy peers
/// among many idle ones are boosted to their full window.
class Budget {
 public:
  explicit Budget(std::uint64_t limit) : limit_{limit} {}

  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  /// The bytes that are stored without taking credit.
  [[nodiscard]] std::uint64_t outside() const { return outside_; }
  void count(WorkerCounters& counters) const;

 private:
  friend CreditWindow;

  [[nodiscard]] std::uint64_t free() const { return limit_ - std::min(limit_, granted_); }
  [[nodiscard]] std::uint64_t least_window() const;
  [[nodiscard]] std::uint64_t share() const;
  [[nodiscard]] std::uint64_t spare() const;
  void release(std::uint64_t bytes);
  void reclaim();
  void reclaim_boost();

  std::uint64_t limit_;
  std::uint64_t granted_ = 0;
  /// The part of `granted_` that ended connections still take up.
  std::uint64_t left_behind_ = 0;
  std::uint64_t outside_ = 0;
  std::uint64_t peers_ = 0;
  std::uint64_t share_at_last_reclaim_ = UINT64_MAX;
  List<CreditWindow, AllWindows> all_;
  /// The windows that got less than their share, the neediest first.
  List<CreditWindow> short_;
  /// The oldest first.
  List<CreditWindow, Boosted> boosted_;
  unsigned refused_boosts_ = 0;
};

/// One peer's credit. Each byte of it is with the peer, taken up by a stored message, or owed.
class CreditWindow : public ListHook<>, public ListHook<AllWindows>, public ListHook<Boosted> {
 public:
  /// The memory charged for a connection that has ended, but stays for its stored messages.
  static constexpr std::uint64_t kConnectionOverhead = std::uint64_t{8} << 10U;

  CreditWindow(Outbox& outbox, Budget& budget, std::uint64_t most)
      : outbox_{outbox}, budget_{budget}, most_{most} {}

  /// Returns the peer's first credit, beyond what it has `assumed`.
  std::uint64_t open(std::uint64_t assumed = 0);
  /// The peer sends no more. Unused credit returns to the budget now, and the rest as the stored
  /// messages are consumed.
  void end();

  [[nodiscard]] bool has_room_for(std::uint64_t credit) const {
    return used_ + owed_ + credit <= size_;
  }
  [[nodiscard]] std::uint64_t stored() const { return used_ + outside_; }

  void store(std::uint64_t credit) { used_ += credit; }
  void give_back(std::uint64_t credit) {
    used_ -= credit;
    owe(credit);
  }
  /// Notes credit to return to the peer, as for a message that went straight into its receive.
  void owe(std::uint64_t credit) {
    owed_ += credit;
    if (owed_ >= size_ / 4 || is_awaited_) [[unlikely]]
      settle();
  }
  // These two count bytes that are stored without taking credit.
  void store_outside(std::uint64_t bytes);
  void free_outside(std::uint64_t bytes);

  /// Grows a small window, because the peer may be announcing messages only for lack of credit.
  void on_announcement() {
    if (size_ < most_) [[unlikely]]
      settle_if_below_share();
  }
  void on_credit_request();
  /// False if the peer gives up more than it has.
  bool on_relinquish(std::uint64_t credit);

 private:
  friend Budget;

  [[nodiscard]] std::uint64_t share() const;
  [[nodiscard]] bool is_below_least() const;
  void settle();
  void settle_if_below_share();
  bool try_boost();
  void reclaim_down_to(std::uint64_t size);
  void grow();
  void shrink_after_end();

  std::uint64_t size_ = 0;
  std::uint64_t used_ = 0;
  std::uint64_t owed_ = 0;
  bool is_awaited_ = false;
  bool has_ended_ = false;
  bool is_reclaiming_ = false;
  unsigned uses_ = 0;
  std::uint64_t outside_ = 0;
  Outbox& outbox_;
  Budget& budget_;
  std::uint64_t most_;
};

}  // namespace halyard::protocol

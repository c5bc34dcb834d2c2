#include "protocol/credit.hpp"

#include <algorithm>
#include <halyard/core/limits.hpp>
#include <utility>

namespace halyard::protocol {

void Budget::count(WorkerCounters& counters) const {
  for (const CreditWindow& window : all_) {
    counters.stored_bytes += window.stored();
    if (window.has_ended_) counters.left_behind_bytes += window.stored();
  }
}

// Each live peer gets this much even beyond the limit, since their number bounds the total. Nothing
// bounds what departed peers leave behind, so once that fills the limit, nobody gets more.
std::uint64_t Budget::least_window() const {
  return left_behind_ < limit_ ? limits::min_credit_bytes : 0;
}

std::uint64_t Budget::share() const {
  const std::uint64_t for_the_living = limit_ - std::min(limit_, left_behind_);
  return std::max(least_window(), for_the_living / std::max<std::uint64_t>(peers_, 1));
}

// The total never exceeds the limit and each peer's least window. Equal shares leave part of that.
std::uint64_t Budget::spare() const {
  const std::uint64_t bound = least_window() == 0 ? 0 : limit_ + (peers_ * least_window());
  return bound - std::min(bound, granted_);
}

void Budget::release(std::uint64_t bytes) {
  granted_ -= bytes;
  while (!short_.empty() && least_window() != 0 &&
         (free() >= least_window() || short_.front().is_below_least())) {
    CreditWindow& window = short_.front();
    short_.pop_front();
    window.settle();
  }
}

// Asks peers to give up unused credit. It asks for a quarter more than is needed, and again only
// when the share has fallen that far, so n peers cost O(n) requests in all.
void Budget::reclaim() {
  if (share() > share_at_last_reclaim_ / 4 * 3) return;
  share_at_last_reclaim_ = share();
  const std::uint64_t enough = std::max(least_window(), share() / 4 * 3);
  for (CreditWindow& window : all_) window.reclaim_down_to(enough);
}

// Passes the boosts around, but so seldom that the frames for it do not matter if all peers are
// busy.
void Budget::reclaim_boost() {
  constexpr unsigned refusals_per_reclaim = 64;
  if (++refused_boosts_ % refusals_per_reclaim == 0 && !boosted_.empty())
    boosted_.front().reclaim_down_to(share());
}

void CreditWindow::reclaim_down_to(std::uint64_t size) {
  leave_list<Boosted>(*this);
  if (!has_ended_ && size_ > size && !std::exchange(is_reclaiming_, true))
    outbox_.post(FrameKind::reclaim, size_ - size);
}

std::uint64_t CreditWindow::share() const {
  const bool is_boosted = in_list<Boosted>(*this) && budget_.least_window() != 0;
  return is_boosted ? most_ : std::min(most_, budget_.share());
}

// For a peer whose messages are consumed as they come.
bool CreditWindow::try_boost() {
  constexpr unsigned uses_until_busy = 8;
  if (share() == most_ || is_reclaiming_ || used_ > size_ / 2 || ++uses_ < uses_until_busy)
    return false;
  const std::uint64_t more = most_ - size_;
  if (more > budget_.spare() || budget_.least_window() == 0) {
    budget_.reclaim_boost();
    return false;
  }
  uses_ = 0;
  budget_.boosted_.push_back(*this);
  budget_.granted_ += more;
  owed_ += more;
  size_ = most_;
  return true;
}

std::uint64_t CreditWindow::open(std::uint64_t assumed) {
  if (has_ended_) return 0;
  budget_.all_.push_back(*this);
  ++budget_.peers_;
  budget_.granted_ += size_ = assumed;
  grow();
  return std::exchange(owed_, 0);
}

void CreditWindow::end() {
  if (std::exchange(has_ended_, true) || !in_list<AllWindows>(*this)) return;
  leave_list<>(*this);
  leave_list<Boosted>(*this);
  --budget_.peers_;
  is_awaited_ = true;  // So that the budget gets each message's credit back immediately.
  owed_ = size_ - used_;
  budget_.granted_ += kConnectionOverhead;
  budget_.left_behind_ += size_ + kConnectionOverhead;
  shrink_after_end();
}

void CreditWindow::shrink_after_end() {
  if (!in_list<AllWindows>(*this)) return;
  size_ -= owed_;
  std::uint64_t freed = std::exchange(owed_, 0);
  if (stored() == 0) {
    leave_list<AllWindows>(*this);
    freed += kConnectionOverhead;
  }
  budget_.left_behind_ -= freed;
  budget_.release(freed);
}

void CreditWindow::store_outside(std::uint64_t bytes) {
  outside_ += bytes;
  budget_.outside_ += bytes;
}

void CreditWindow::free_outside(std::uint64_t bytes) {
  outside_ -= bytes;
  budget_.outside_ -= bytes;
  if (has_ended_) shrink_after_end();
}

void CreditWindow::on_credit_request() {
  is_awaited_ = true;
  settle();
}

bool CreditWindow::on_relinquish(std::uint64_t credit) {
  if (!std::exchange(is_reclaiming_, false) || credit > size_ - used_ - owed_) return false;
  size_ -= credit;
  budget_.release(credit);
  return true;
}

[[gnu::noinline]] void CreditWindow::settle_if_below_share() {
  if (!has_ended_ && (try_boost() || size_ < share() / 4 * 3)) settle();
}

void CreditWindow::grow() {
  const std::uint64_t least = std::min(most_, budget_.least_window());
  const std::uint64_t size = std::max({size_, least, std::min(share(), size_ + budget_.free())});
  if (size < share()) budget_.reclaim();
  budget_.granted_ += size - size_;
  owed_ += size - size_;
  if (size != std::exchange(size_, size))
    budget_.share_at_last_reclaim_ = std::max(budget_.share_at_last_reclaim_, size);
  leave_list<>(*this);
  if (is_below_least()) {
    budget_.short_.push_front(*this);
  } else if (size_ < share() / 2) {
    budget_.short_.push_back(*this);
  }
}

bool CreditWindow::is_below_least() const {
  return size_ < std::min(most_, limits::min_credit_bytes);
}

// Moves the window toward the peer's share, and pays what is then owed.
[[gnu::noinline]] void CreditWindow::settle() {
  if (has_ended_) return shrink_after_end();
  if (owed_ >= size_ / 4) try_boost();
  const std::uint64_t excess = std::min(owed_, size_ - std::min(size_, share()));
  size_ -= excess;
  owed_ -= excess;
  budget_.granted_ -= excess;
  grow();
  if (owed_ == 0) return;
  is_awaited_ = false;
  outbox_.post(FrameKind::credit, std::exchange(owed_, 0));
}

}  // namespace halyard::protocol

#include "transport/copy_choice.hpp"

#include <algorithm>
#include <bit>

namespace halyard::transport {

void CopyChoice::note(bool was_by_kernel, std::uint64_t bytes, std::chrono::nanoseconds time) {
  if (was_by_kernel != by_kernel()) return;
  if (--left_ >= kTimed) return;
  const auto cost = static_cast<std::uint64_t>(time.count()) * 1000 / bytes;
  costs_.at(left_) = static_cast<std::uint32_t>(std::min<std::uint64_t>(cost, UINT32_MAX / 2));
  if (is_trying_ && left_ == kTimed - 2) {
    // A trial ends as soon as it is clearly lost.
    const std::uint32_t least = std::min(costs_.at(left_), costs_.back());
    if (least > 2 * to_beat_) end_trial(least);
  } else if (left_ == 0) {
    std::ranges::sort(costs_);
    if (is_trying_) return end_trial(costs_[kTimed / 2]);
    is_trying_ = true;
    left_ = kTrial;
    to_beat_ = costs_[kTimed / 2];
  }
}

// The more often and the more clearly a way has lost, the longer until it is tried again.
void CopyChoice::end_trial(std::uint32_t cost) {
  constexpr unsigned longest_turn = 1024;
  const bool has_won = cost < to_beat_ - (to_beat_ / 16);  // A narrower win may be noise.
  const unsigned growth = cost > to_beat_ + (to_beat_ / 2) ? 4 : 2;
  if (has_won) kernel_is_faster_ = !kernel_is_faster_;
  is_trying_ = false;
  left_ = turn_ = has_won ? kShortestTurn : std::min(growth * turn_, longest_turn);
}

// Each range is four times as large as the last.
std::size_t CopyChoices::range_of(std::uint64_t size) {
  const auto doublings = static_cast<std::size_t>(std::bit_width(size / (2 * kSmallest)));
  return std::min(doublings / 2, kRanges - 1);
}

}  // namespace halyard::transport

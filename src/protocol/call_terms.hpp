#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

// The word that the frame of each call and each reply carries, and why a callee refuses a call.
namespace halyard::protocol {

using CallClock = std::chrono::steady_clock;
inline constexpr CallClock::time_point kNoDeadline = CallClock::time_point::max();

/// Marks the deadline in a call's frame as a time on a clock that both sides share. Without it, the
/// word is the time that was left when the frame was sent. Either is in nanoseconds; zero is none.
inline constexpr std::uint64_t kOnSharedClock = std::uint64_t{1} << 63U;

inline std::uint64_t encode_deadline(CallClock::time_point deadline, bool shares_clock) {
  if (deadline == kNoDeadline) return 0;
  const std::chrono::nanoseconds time =
      shares_clock ? deadline.time_since_epoch() : deadline - CallClock::now();
  return std::max<std::int64_t>(time.count(), 1) | (shares_clock ? kOnSharedClock : 0);
}

inline CallClock::time_point decode_deadline(std::uint64_t word, CallClock::time_point now) {
  const std::chrono::nanoseconds time{word & ~kOnSharedClock};
  const CallClock::time_point start = (word & kOnSharedClock) != 0 ? CallClock::time_point{} : now;
  return word == 0 || time >= kNoDeadline - start ? kNoDeadline : start + time;
}

/// The word of a reply. Any value but these two is a failure's status, which is a positive `int`.
inline constexpr std::uint64_t kLastReply = 0;
inline constexpr std::uint64_t kReplyPart = std::uint64_t{1} << 31U;

inline bool is_failure(std::uint64_t reply_terms) {
  return reply_terms != kLastReply && reply_terms < kReplyPart;
}

enum class Refusal : std::uint8_t { none, expired, not_served, overloaded, draining };

/// A callee sends no further part of a stream while this much of it has not been taken.
inline constexpr std::uint64_t kStreamWindow = std::uint64_t{1} << 20U;

}  // namespace halyard::protocol

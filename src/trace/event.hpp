#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <halyard/core/transport.hpp>

#include "core/rank.hpp"

namespace halyard::trace {

/// Nanoseconds by the steady clock.
inline std::int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

/// Whether any worker of this process has traced. The protocol then times its payloads.
inline constinit std::atomic<bool> is_in_use = false;

/// The ways that a payload has gone. With none of the first two, it went eagerly.
enum Way : std::uint8_t {
  kRendezvous = 1,
  kPushed = 2,
  kSingleCopy = 4,
  kCopyByKernel = 8,
  kZeroCopy = 16,
  kStaged = 32,
  kBatched = 64,
};

/// What the protocol notes about the payload of a send or a receive, for the trace. A small message
/// leaves it as it is.
struct Route {
  /// An announced payload starts to move.
  void start(std::uint64_t its_serial, Way way) {
    serial = its_serial;
    ways |= way;
    if (is_in_use.load(std::memory_order_relaxed)) [[unlikely]]
      since = now();
  }

  std::uint64_t serial = 0;
  std::int64_t since = 0;
  std::uint8_t ways = 0;
};

/// Combines names that both ends of a message know. The result tells nothing of use about either.
constexpr std::uint64_t combine(std::uint64_t a, std::uint64_t b) {
  a = (a ^ (a >> 31U)) * 0xbf58'476d'1ce4'e5b9;
  a = (a ^ (a >> 29U) ^ b) * 0x94d0'49bb'1331'11eb;
  return a ^ (a >> 32U);
}

/// One moment of an operation. What its end knows takes the place of what its start knew.
struct Event {
  enum class Kind : std::uint8_t {
    begin,
    /// The operation has moved data since `moving_since`, and from now on waits for `peer`.
    moved,
    end,
  };
  enum class Role : std::uint8_t { other, send, receive, collective };
  enum class Outcome : std::uint8_t { done, timed_out, cancelled, failed };

  static constexpr std::int64_t kNoTag = -1;
  static constexpr std::uint64_t kNoCommunicator = UINT64_MAX;

  void take(const Route& route) {
    ways = route.ways;
    number = route.serial;
    moving_since = route.since;
  }

  std::int64_t time = 0;
  /// The request's address, which names the operation while it is pending.
  const void* request = nullptr;
  /// A string that lasts for ever, and needs no escapes in JSON.
  const char* name = nullptr;
  /// The same at both ends of a message: it names the sender, the receiver and what joins them.
  std::uint64_t stream = 0;
  std::uint64_t communicator = kNoCommunicator;
  std::uint64_t bytes = 0;
  /// A collective's place in its communicator's order, or an announced message's serial.
  std::uint64_t number = 0;
  std::int64_t moving_since = 0;
  /// Or a message's id.
  std::int64_t tag = kNoTag;
  /// A rank of the job.
  std::int32_t peer = kNobody;
  Kind kind{};
  Role role{};
  Outcome outcome{};
  std::uint8_t ways = 0;
  Transport link{};
  /// The operation did not end inside `submit`.
  bool was_pending = false;
};

}  // namespace halyard::trace

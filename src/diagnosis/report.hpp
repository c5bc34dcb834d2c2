#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/rank.hpp"

// What a rank says about itself, on its status page and to a rank that asks. All ranks are the
// job's. The records have no padding, and travel as they are.
namespace halyard::diagnosis {

using Duration = std::chrono::nanoseconds;

/// The same on all ranks of a communicator, and unique in its job.
using CommunicatorId = std::uint64_t;
inline constexpr CommunicatorId kWorld = 0;

inline constexpr std::int32_t kAnyRank = -2;
inline constexpr std::int32_t kAnyTag = -1;

struct Operation {
  enum class Kind : std::uint32_t { collective, agreement, receive, probe, send, lock };
  enum Flag : std::uint32_t {
    /// A thread waits for it, or its timeout is being explained.
    kBlocks = 1,
    /// It has been matched, and its payload is under way.
    kMoves = 2,
    /// A collective that ends on no rank before all have called it.
    kNeedsAll = 4,
    /// It has timed out or failed since. A program that polls will have started another like it.
    kHasEnded = 8,
  };

  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }

  Kind kind{};
  std::uint32_t flags = 0;
  /// The awaited rank, `kAnyRank` or `kNobody`.
  std::int32_t peer = kNobody;
  /// For a lock, the rank whose lock it is.
  std::int32_t tag = 0;
  CommunicatorId communicator = kWorld;
  std::uint64_t bytes = 0;
  /// A collective's place in its communicator's order, from 1.
  std::uint64_t number = 0;
  /// How long it has been pending, at least.
  Duration waited{};
  /// A collective's name. It ends with a zero.
  std::array<char, 16> name{};
};

/// A message that has arrived, or been announced, and that no receive has matched.
struct Unmatched {
  CommunicatorId communicator = kWorld;
  std::uint64_t bytes = 0;
  std::int32_t source = 0;
  std::int32_t tag = 0;
};

/// Some consecutive ranks that are all in a communicator.
struct Members {
  CommunicatorId communicator = kWorld;
  std::int32_t first = 0;
  std::int32_t last = 0;
};

struct Report {
  static constexpr std::size_t kMostOperations = 32;
  static constexpr std::size_t kMostUnmatched = 16;
  static constexpr std::size_t kMostMembers = 256;
  static constexpr std::size_t kLongest = 7000;

  enum Flag : std::uint32_t {
    /// An operation has succeeded since the report before.
    kHasMoved = 1,
    kHasMoreOperations = 2,
    kHasMoreUnmatched = 4,
  };

  struct Head {
    std::uint64_t job = 0;
    /// When it was made, by its host's steady clock.
    Duration time{};
    std::int32_t rank = 0;
    std::int32_t size = 1;
    /// As the process itself sees it, in its own namespace.
    std::int32_t process = 0;
    std::uint32_t flags = 0;
  };

  [[nodiscard]] bool has(Flag flag) const { return (head.flags & flag) != 0; }

  [[nodiscard]] std::string encode() const;
  /// Null unless every count, rank and name is valid.
  static std::optional<Report> decode(std::string_view bytes);

  Head head{};
  std::vector<Operation> operations{};
  std::vector<Unmatched> unmatched{};
  /// Of the communicators that the others name, but for the world. Each has all its ranks or none.
  std::vector<Members> members{};
};

}  // namespace halyard::diagnosis

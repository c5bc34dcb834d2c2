#pragma once

#include <cstdint>
#include <halyard/core/error.hpp>
#include <vector>

namespace halyard {

inline constexpr int any_source = -1;
inline constexpr int any_tag = -1;

/// A neighbour that is not there. A send to it succeeds at once and sends nothing. A receive or a
/// probe from it succeeds at once, writes nothing, and has the status `{null_rank, any_tag, 0}`.
inline constexpr int null_rank = -3;

/// For `split`: this rank joins none of the new communicators.
inline constexpr int no_color = -1;

/// A window's part has either one exclusive holder, or any number of shared ones.
enum class LockMode : std::uint8_t { exclusive, shared };

/// The source, tag and size of a tagged message.
struct Status {
  int source = any_source;
  int tag = any_tag;
  /// In bytes.
  std::uint64_t size = 0;
};

/// Why a communicator's collectives fail.
struct Failure {
  /// No error while the collectives work. Otherwise its message names the ranks and the cause.
  error_code error{};
  /// The rank that died, left, was late, cancelled or revoked; after a mismatch, either of the two
  /// ranks. It is -1 if that rank is not in this communicator.
  int rank = -1;
};

/// The result of `agree`. It is the same on all ranks that get one.
struct Agreed {
  /// The bitwise AND of the values of all ranks but `failed_ranks`.
  std::uint64_t value = 0;
  /// The ranks that took no part, because they had died or left, in rising order.
  std::vector<int> failed_ranks{};
  /// Whether some rank had not acknowledged all of those.
  bool has_new_failures = false;
};

}  // namespace halyard

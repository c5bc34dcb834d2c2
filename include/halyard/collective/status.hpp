#pragma once

#include <cstdint>
#include <halyard/core/error.hpp>

namespace halyard {

inline constexpr int any_source = -1;
inline constexpr int any_tag = -1;

/// For `split`: this rank joins none of the new communicators.
inline constexpr int no_color = -1;

/// All about a tagged message but its payload.
struct Status {
  int source = any_source;
  int tag = any_tag;
  /// In bytes.
  std::uint64_t size = 0;
};

/// Why a communicator's collectives fail.
struct Failure {
  /// None while they work. Its message tells the whole story.
  error_code error{};
  /// The rank that died, left, was late or gave up, or either of two that differ. -1 if it is not
  /// in this communicator.
  int rank = -1;
};

}  // namespace halyard

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/call.hpp"

// The algorithms of collectives over messages, as lists of steps with no I/O.
namespace halyard::collective {

struct Place {
  enum class In : std::uint8_t { input, output, scratch };

  In in{};
  std::size_t offset = 0;

  Place operator+(std::size_t bytes) const { return {in, offset + bytes}; }
  bool operator==(const Place&) const = default;
};

struct Step {
  enum class Kind : std::uint8_t {
    send,     // Starts to send `from`. Between two ranks, messages meet receives in order.
    receive,  // Starts to receive into `to`.
    wait,     // Waits for all sends and receives so far.
    copy,     // `to = from`
    reduce,   // `to = from op right`
    zero,     // `to = 0`
  };

  Kind kind{};
  int peer = kNobody;
  std::size_t bytes = 0;
  Place to{};
  Place from{};
  Place right{};
};

/// The sizes at which the algorithm changes: few rounds win on small data, low traffic on large.
struct Thresholds {
  /// From this many bytes a rank on, data goes round a ring in shares.
  std::size_t ring_share = std::size_t{16} << 10U;
  /// Up to this many bytes a rank, gather and scatter go through a tree.
  std::size_t tree_block = 1024;
  /// Among up to this many ranks, each sends straight to all others instead.
  int most_direct = 0;
  /// They take a second round if that saves each more than this many bytes.
  std::size_t most_repeated = 0;
  /// A reduce_scatter that is too small for a ring goes by recursive halving, and not by a tree,
  /// which takes all the data through one rank.
  bool halves_short_parts = false;
};

inline constexpr Thresholds kUsualThresholds;

/// One rank's steps. No send or receive is pending after the last.
struct Schedule {
  /// Replaces the steps, reusing their memory. It only compares the buffers' addresses.
  void plan(const Call& call, const Thresholds& thresholds);

  std::vector<Step> steps;
  std::size_t scratch_bytes = 0;
  /// Working space for `plan`, kept so that it need not allocate.
  std::vector<Place> lasting_parts;
};

}  // namespace halyard::collective

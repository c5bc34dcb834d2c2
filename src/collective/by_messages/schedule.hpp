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
    wait,     // For all that was started.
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

/// Where the algorithms change. Few rounds win on small data, and little traffic on large data.
struct Thresholds {
  /// From this many bytes a rank on, data goes round a ring in shares.
  std::size_t ring_share = std::size_t{16} << 10U;
  /// Up to this many bytes a rank, gather and scatter go through a tree.
  std::size_t tree_block = 1024;
};

/// One rank's steps. Nothing is left unfinished after the last.
struct Schedule {
  /// Replaces the steps, keeping their memory. Of the buffers it only compares the addresses.
  void plan(const Call& call, const Thresholds& thresholds = {});

  std::vector<Step> steps;
  std::size_t scratch_bytes = 0;
  /// Only for `plan`, which so need not allocate.
  std::vector<Place> lasting_parts;
};

}  // namespace halyard::collective

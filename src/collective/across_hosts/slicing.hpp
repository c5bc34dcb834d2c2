#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include "collective/across_hosts/host_layout.hpp"
#include "collective/algorithms/schedule.hpp"
#include "collective/call.hpp"

namespace halyard::collective {

/// How a call in two levels is divided: into slices that follow each other, and each slice into
/// shares, which as many ranks of each host carry to the network.
struct Slicing {
  /// Enough to keep the network busy while one slice is on the host and others wait for an answer.
  static constexpr std::size_t kMostUnderWay = 4;

  /// Null if the call is to go by messages alone. `may_have_devices` says that all ranks see a GPU.
  /// Where the buffers are must not matter, because that may differ between the ranks.
  static std::optional<Slicing> of(const Call& call, const HostLayout& layout,
                                   bool may_have_devices);

  /// A range of the call's `bytes`: of the whole buffer, or of each rank's block.
  [[nodiscard]] ByteRange slice(const Call& call, std::size_t index) const {
    return {index * slice_bytes, std::min(slice_bytes, call.bytes - (index * slice_bytes))};
  }

  /// Chooses the algorithms by which a share's carriers exchange it.
  [[nodiscard]] Thresholds between_hosts() const;

  int shares = 1;
  std::size_t slices = 1;
  std::size_t slice_bytes = 0;
  bool is_large = false;
};

}  // namespace halyard::collective

#pragma once

#include <halyard/collective/detail/descriptors.hpp>

namespace halyard::detail {

/// A collective between the lower and the upper ranks of a communicator, in which each group gets
/// the other's data. `root` and the lists of parts count the other group's ranks, except that a
/// `reduce_scatterv` lists those of its own. There are no scans, and nothing works in place.
struct HALYARD_API InterCollectiveDescriptor : CollectiveDescriptor {
  /// Flattened, its `submit` would take in the whole protocol, and the link would run out of
  /// memory.
  static constexpr bool kIsHot = false;
  /// The `root` of the root itself, and that of the other ranks of its group.
  static constexpr int kOwnRoot = -4;
  static constexpr int kBystander = -3;

  /// The other group has `peers` ranks, from `first_peer` on.
  int first_peer = 0;
  int peers = 0;
};

void submit(InterCollectiveDescriptor& descriptor, Request& request);

}  // namespace halyard::detail

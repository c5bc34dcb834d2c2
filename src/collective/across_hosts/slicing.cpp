#include "collective/across_hosts/slicing.hpp"

#include <utility>

#include "memory/shared_segment.hpp"

namespace halyard::collective {
namespace {

// From this size of a rank's larger buffer on, the bytes cost more than the messages.
constexpr std::size_t kLeastInShares = std::size_t{64} << 10U;

// The network idles while the first slice is prepared and while the last is handed out, so slices
// should be short. But each costs a step on the host and messages between hosts, so not too short.
constexpr std::size_t kWantedSlices = 16;

struct Bounds {
  std::size_t shortest;
  std::size_t longest;
};

// The upper bound of a share limits the scratch memory.
constexpr Bounds kShare{std::size_t{64} << 10U, std::size_t{1} << 20U};
// A device copies so fast that its calls to the driver would outweigh a shorter share.
constexpr Bounds kShareWithDevices{std::size_t{1} << 20U, std::size_t{8} << 20U};
// A ring cuts a share into one message for each host, and sends one at a time. So both bounds of a
// share grow with the hosts, or a carrier would have too few bytes in flight to fill a link.
constexpr Bounds kMessage{std::size_t{32} << 10U, std::size_t{256} << 10U};

// These limit a slice that has a piece of each rank's block, since all of it is copied to scratch.
constexpr std::size_t kLongestRearranged = std::size_t{4} << 20U;
constexpr std::size_t kLongestRearrangedWithDevices = std::size_t{32} << 20U;

// An alltoall in two levels sends as many bytes in fewer messages, and copies them more often.
constexpr std::size_t kLongestBundledBlock = 1024;
constexpr std::size_t kMostBundledByOne = std::size_t{256} << 10U;

// Waiting for another host costs about as much as sending to this many hosts, or as sending this
// many bytes. Up to these limits, a carrier sends more in order to wait less often.
constexpr int kMostHostsInOneRound = 8;
constexpr std::size_t kBytesPerRound = std::size_t{32} << 10U;

// Cuts the call's `bytes` into about `wanted` slices, each a multiple of `unit`.
Slicing cut(const Call& call, int shares, std::size_t wanted, std::size_t unit) {
  const std::size_t slice_bytes = round_up(round_up(call.bytes, wanted) / wanted, unit);
  return {.shares = shares,
          .slices = round_up(call.bytes, slice_bytes) / slice_bytes,
          .slice_bytes = slice_bytes};
}

std::optional<Slicing> slicing_of_alltoall(const Call& call, const HostLayout& layout) {
  if (call.bytes > kLongestBundledBlock) return std::nullopt;
  const std::size_t total = call.inputs.total();
  const std::size_t of_host = total * static_cast<std::size_t>(layout.most());
  if (layout.is_even() && of_host >= kLeastInShares) {
    const Slicing slicing =
        cut(call, layout.most(), round_up(total, kLongestRearranged) / kLongestRearranged, 1);
    // Each slice sends a message to each host, which must stay fewer than one to each rank.
    if (std::cmp_greater_equal(slicing.slices, layout.most())) return std::nullopt;
    return slicing;
  }
  if (of_host > kMostBundledByOne) return std::nullopt;
  return Slicing{.slice_bytes = call.bytes};
}

std::size_t wanted_share(std::size_t total, const HostLayout& layout, bool may_have_devices) {
  const Bounds bounds = may_have_devices ? kShareWithDevices : kShare;
  const auto hosts = static_cast<std::size_t>(layout.hosts());
  return std::clamp(total / static_cast<std::size_t>(layout.fewest()) / kWantedSlices,
                    std::max(bounds.shortest, kMessage.shortest * hosts),
                    std::max(bounds.longest, kMessage.longest * hosts));
}

// `blocks` is how many times the call's `bytes` a rank's larger buffer has.
std::optional<Slicing> slicing_by_size(const Call& call, std::size_t blocks,
                                       const HostLayout& layout, bool may_have_devices) {
  const std::size_t total = call.bytes * blocks;
  if (total < kLeastInShares) return Slicing{.slice_bytes = call.bytes};
  const auto shares = static_cast<std::size_t>(layout.fewest());
  std::size_t longest = wanted_share(total, layout, may_have_devices) * shares;
  if (blocks > 1) {
    const std::size_t limit =
        may_have_devices
            ? std::clamp(total / kWantedSlices, kLongestRearranged, kLongestRearrangedWithDevices)
            : kLongestRearranged;
    // With so many ranks, slices would cut long blocks into many short messages and copies. A ring
    // of all ranks sends each block whole, and copies nothing.
    if (call.bytes >= kMessage.shortest && limit / blocks < kMessage.shortest) return std::nullopt;
    longest = std::min(longest, limit);
  }
  Slicing slicing = cut(call, layout.fewest(), round_up(total, longest) / longest,
                        call.reducer.element_size() * (blocks > 1 ? 1 : shares));
  slicing.is_large = true;
  return slicing;
}

}  // namespace

std::optional<Slicing> Slicing::of(const Call& call, const HostLayout& layout,
                                   bool may_have_devices) {
  // A host's ranks need not be consecutive, so an operator must commute.
  if (call.uneven || !call.reducer.commutative()) return std::nullopt;
  switch (call.pattern) {
    case Pattern::barrier:
    case Pattern::broadcast:
    case Pattern::reduce:
    case Pattern::allreduce:
      return slicing_by_size(call, 1, layout, may_have_devices);
    case Pattern::allgather:
    case Pattern::reduce_scatter:
      return slicing_by_size(call, static_cast<std::size_t>(call.size), layout, may_have_devices);
    case Pattern::alltoall:
      return slicing_of_alltoall(call, layout);
    default:
      return std::nullopt;
  }
}

Thresholds Slicing::between_hosts() const {
  return {.most_direct = kMostHostsInOneRound,
          .most_repeated = kBytesPerRound / static_cast<std::size_t>(shares),
          .halves_short_parts = true};
}

}  // namespace halyard::collective

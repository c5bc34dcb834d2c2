#include "collective/across_hosts/slicing.hpp"

#include "memory/shared_segment.hpp"

namespace halyard::collective {
namespace {

// From this size of a rank's larger buffer on, the bytes cost more than the messages.
constexpr std::size_t kLeastInShares = std::size_t{64} << 10U;

// Nothing overlaps the first slice's way out and the last one's way in, so slices should be many.
// But each takes a round on the host, and a message for each other host.
constexpr std::size_t kWantedSlices = 16;
constexpr std::size_t kShortestShare = std::size_t{64} << 10U;
constexpr std::size_t kShortestMessage = std::size_t{32} << 10U;
// These bound the scratch memory: of a share, and of a slice that is rearranged as a whole.
constexpr std::size_t kLongestShare = std::size_t{1} << 20U;
constexpr std::size_t kLongestRearranged = std::size_t{4} << 20U;
// A device copies so fast that its calls to the driver would outweigh a shorter share.
constexpr std::size_t kShareOfDevice = std::size_t{8} << 20U;
constexpr std::size_t kLongestRearrangedOnDevice = std::size_t{32} << 20U;

// An alltoall in two levels sends as many bytes in fewer messages, and copies them more often.
constexpr std::size_t kLongestBundledBlock = 1024;
constexpr std::size_t kMostBundledByOne = std::size_t{256} << 10U;

std::optional<Slicing> slicing_of_alltoall(const Call& call, const HostLayout& layout) {
  if (call.bytes > kLongestBundledBlock) return std::nullopt;
  const std::size_t of_host = call.inputs.total() * static_cast<std::size_t>(layout.most());
  if (layout.is_even() && of_host >= kLeastInShares)
    return Slicing{.shares = layout.most(), .slice_bytes = call.bytes};
  if (of_host > kMostBundledByOne) return std::nullopt;
  return Slicing{.slice_bytes = call.bytes};
}

// `blocks` is how many times the call's `bytes` a rank's larger buffer has.
Slicing slicing_by_size(const Call& call, std::size_t blocks, const HostLayout& layout,
                        bool may_have_devices) {
  const std::size_t total = call.bytes * blocks;
  if (total < kLeastInShares) return {.slice_bytes = call.bytes};
  const auto shares = static_cast<std::size_t>(layout.fewest());
  const std::size_t share = std::max({may_have_devices ? kShareOfDevice : kShortestShare,
                                      kShortestMessage * static_cast<std::size_t>(layout.hosts()),
                                      std::min(total / shares / kWantedSlices, kLongestShare)});
  std::size_t longest = share * shares;
  if (blocks > 1)
    longest = std::min(longest, may_have_devices ? kLongestRearrangedOnDevice : kLongestRearranged);

  const std::size_t wanted = round_up(total, longest) / longest;
  const std::size_t unit = call.reducer.element_size() * (blocks > 1 ? 1 : shares);
  const std::size_t slice_bytes = round_up(round_up(call.bytes, wanted) / wanted, unit);
  return {.shares = layout.fewest(),
          .slices = round_up(call.bytes, slice_bytes) / slice_bytes,
          .slice_bytes = slice_bytes,
          .is_large = true};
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

}  // namespace halyard::collective

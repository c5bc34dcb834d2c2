// The collectives in two levels whose buffers are not divided among the ranks.

#include "collective/across_hosts/two_levels.hpp"

namespace halyard::collective {

// Divides the slice into its shares. A rank that carries none finds an empty range at its `share_`.
Partition TwoLevels::ranges() const {
  return Partition::shares(slice_.size, shares_, call_.reducer.element_size());
}

void TwoLevels::broadcast() {
  std::byte* const data = call_.output + slice_.offset;
  const ByteRange own = ranges().of(share_);
  // The root's host goes first, because writing to the ring takes less than a send.
  if (host_ == root_host_) {
    Call from_root = inside(Pattern::broadcast, data, data, slice_.size);
    from_root.root = root_place_;
    add_inside(from_root);
  }
  carries()
      ? add_between(between(Pattern::broadcast, data + own.offset, data + own.offset, own.size))
      : skip_between();
  if (host_ != root_host_) spread_from_carriers(data, by_carrier(ranges()));
}

void TwoLevels::reduce() {
  const std::byte* const input = call_.input + slice_.offset;
  const Partition parts = by_carrier(ranges());
  const ByteRange own = parts.of(place_);
  std::byte* const partial = call_.is_root() ? call_.output + slice_.offset + own.offset
                                             : borrow(local_size_ == 1 ? 0 : own.size);

  reduce_to_carriers(input, parts, partial);
  carries()
      ? add_between(between(Pattern::reduce, local_size_ == 1 ? input : partial, partial, own.size))
      : skip_between();
  if (host_ != root_host_ || (shares_ == 1 && carrier(host_, 0) == root_place_)) return;
  std::byte* const output = call_.is_root() ? call_.output + slice_.offset : nullptr;
  Call to_root = inside(Pattern::gather, partial, output, own.size);
  to_root.root = root_place_;
  to_root.outputs = parts;
  to_root.uneven = true;
  add_inside(to_root);
}

void TwoLevels::allreduce() {
  const std::byte* const input = call_.input + slice_.offset;
  std::byte* const output = call_.output + slice_.offset;
  const Partition parts = by_carrier(ranges());
  const ByteRange own = parts.of(place_);
  std::byte* const partial = output + own.offset;

  reduce_to_carriers(input, parts, partial);
  carries()
      ? add_between(between(call_.pattern, local_size_ == 1 ? input : partial, partial, own.size))
      : skip_between();
  spread_from_carriers(output, parts);
}

}  // namespace halyard::collective

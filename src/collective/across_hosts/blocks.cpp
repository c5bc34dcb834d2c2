// The collectives in two levels whose buffers have a block for each rank. Their stages work on a
// copy of the slice, with the blocks in order of share, then of host, and then of rank. So whatever
// one rank passes to another is contiguous, however the ranks are numbered.

#include "collective/across_hosts/two_levels.hpp"

namespace halyard::collective {
namespace {

// Joins a block to the previous one if they follow each other on both sides.
void append_block(std::vector<Copy>& copies, const Copy& next) {
  if (!copies.empty()) {
    Copy& last = copies.back();
    if (last.to + last.bytes == next.to && last.from + last.bytes == next.from) {
      last.bytes += next.bytes;
      return;
    }
  }
  copies.push_back(next);
}

// Each share has the blocks of some consecutive ranks of each host. Returns the first one's place.
int first_place_of(int share, int shares, int host_size) {
  return ((share * host_size) + shares - 1) / shares;
}

}  // namespace

std::byte* TwoLevels::stage_blocks(int count) {
  if (!setting_.slicing.is_large) device_ = nullptr;
  return borrow(blocks(count));
}

// Where a share's blocks lie among those of one host.
ByteRange TwoLevels::blocks_of(int host, int share) const {
  const int first = first_place_of(share, shares_, layout_.size_of(host));
  const int end = first_place_of(share + 1, shares_, layout_.size_of(host));
  return {blocks(first), blocks(end - first)};
}

Partition TwoLevels::blocks_by_share() {
  std::vector<Parts::Part>& parts = plan_.new_parts();
  std::size_t end = 0;
  for (int share = 0; share < shares_; ++share) {
    const std::size_t start = end;
    for (int host = 0; host < layout_.hosts(); ++host) end += blocks_of(host, share).size;
    parts.push_back({start, end - start});
  }
  return Partition::listed(parts, 1, end);
}

// Divides the share that this rank carries.
Partition TwoLevels::blocks_by_host() {
  std::vector<Parts::Part>& parts = plan_.new_parts();
  std::size_t end = 0;
  for (int host = 0; host < layout_.hosts(); ++host) {
    parts.push_back({end, blocks_of(host, share_).size});
    end += parts.back().count;
  }
  return Partition::listed(parts, 1, end);
}

// Divides the blocks of this host's ranks.
Partition TwoLevels::own_blocks_by_carrier() {
  std::vector<Parts::Part>& parts = plan_.new_parts();
  for (int share = 0; share < shares_; ++share)
    parts.push_back({blocks_of(host_, share).offset, blocks_of(host_, share).size});
  return by_carrier(Partition::listed(parts, 1, blocks(local_size_)));
}

// Calls `visit` with each block's offset in the user's buffer, and that in the copy.
template <class Visitor>
void TwoLevels::for_each_block(int shares, Visitor visit) const {
  int count = 0;
  for (int share = 0; share < shares; ++share) {
    for (int host = 0; host < layout_.hosts(); ++host) {
      const int end = first_place_of(share + 1, shares, layout_.size_of(host));
      for (int place = first_place_of(share, shares, layout_.size_of(host)); place < end; ++place) {
        const int rank = layout_.ranks_of(host)[static_cast<std::size_t>(place)];
        visit((static_cast<std::size_t>(rank) * call_.bytes) + slice_.offset, blocks(count++));
      }
    }
  }
}

void TwoLevels::pack(std::byte* to) {
  std::vector<Copy>& copies = plan_.new_copies();
  for_each_block(shares_, [&](std::size_t in_input, std::size_t in_copy) {
    append_block(copies, {to + in_copy, call_.input + in_input, slice_.size});
  });
  add_copies(copies);
}

void TwoLevels::unpack(const std::byte* from, int shares) {
  std::vector<Copy>& copies = plan_.new_copies();
  for_each_block(shares, [&](std::size_t in_output, std::size_t in_copy) {
    append_block(copies, {call_.output + in_output, from + in_copy, slice_.size});
  });
  add_copies(copies);
}

void TwoLevels::copy_block(std::byte* to, const std::byte* from) {
  std::vector<Copy>& copies = plan_.new_copies();
  copies.push_back({to, from, slice_.size});
  add_copies(copies);
}

void TwoLevels::add_copies(const std::vector<Copy>& copies) {
  plan_.add_whole(call_, Stage::Way::copies).copies = &copies;
}

void TwoLevels::allgather() {
  std::byte* const all = stage_blocks(call_.size + local_size_);
  std::byte* const local = all + blocks(call_.size);
  const Partition parts = by_carrier(blocks_by_share());

  copy_block(local + blocks(place_), call_.input + slice_.offset);
  if (local_size_ > shares_) {
    Call call = inside(shares_ == 1 ? Pattern::gather : Pattern::allgather, local + blocks(place_),
                       local, slice_.size);
    call.outputs = Partition::even(slice_.size, blocks(local_size_));
    add_inside(call);
  }
  if (carries()) {
    const ByteRange own = blocks_of(host_, share_);
    Call call =
        between(Pattern::allgather, local + own.offset, all + parts.of(place_).offset, own.size);
    call.outputs = blocks_by_host();
    add_between(call);
  } else {
    skip_between();
  }
  spread_from_carriers(all, parts);
  unpack(all, shares_);
}

void TwoLevels::reduce_scatter() {
  std::byte* const all = stage_blocks(call_.size + local_size_);
  std::byte* const local = all + blocks(call_.size);
  const Partition parts = by_carrier(blocks_by_share());
  std::byte* const partial = all + parts.of(place_).offset;

  pack(all);
  reduce_to_carriers(all, parts, partial);
  if (carries()) {
    const ByteRange own = blocks_of(host_, share_);
    Call call = between(Pattern::reduce_scatter, partial, local + own.offset, own.size);
    call.inputs = blocks_by_host();
    add_between(call);
  } else {
    skip_between();
  }
  if (local_size_ > shares_) spread_from_carriers(local, own_blocks_by_carrier());
  copy_block(call_.output + slice_.offset, local + blocks(place_));
}

// There is one share, or one for each rank of hosts that are all alike. A carrier has two tables of
// blocks, and each exchange or transposition goes from one into the other.
void TwoLevels::alltoall() {
  const int served = local_size_ / shares_;
  const std::size_t row = blocks(call_.size / shares_);
  const int table = carries() ? call_.size * served : 0;
  std::byte* const own = stage_blocks(call_.size + (2 * table));
  std::byte* const first = own + blocks(call_.size);
  std::byte* const second = first + blocks(table);
  const Partition rows = Partition::even(row, row * static_cast<std::size_t>(local_size_));

  pack(own);
  if (local_size_ > 1) {
    Call collect = inside(shares_ == 1 ? Pattern::gather : Pattern::alltoall, own, first, row);
    collect.inputs = collect.outputs = rows;
    add_inside(collect);
  }
  if (carries()) {
    exchange_bundles(local_size_ > 1 ? first : own, second, first);
  } else {
    skip_between();
  }
  if (served == 1) return unpack(first, 1);

  if (carries()) {
    std::vector<Copy>& by_target = plan_.new_copies();
    for (int place = 0; place < served; ++place) {
      by_target.push_back({.to = second + blocks(place * call_.size),
                           .from = first + blocks(place),
                           .bytes = slice_.size,
                           .blocks = static_cast<std::size_t>(call_.size),
                           .to_stride = slice_.size,
                           .from_stride = blocks(served)});
    }
    add_copies(by_target);
  }
  Call hand_out = inside(Pattern::scatter, second, own, row);
  hand_out.inputs = rows;
  add_inside(hand_out);
  unpack(own, 1);
}

// Sends each host one message instead of one for each pair of ranks. `rows` has, for each sender on
// this host, its blocks for the receivers in this carrier's share. They are sorted into `bundles`
// by the receiver's host. `result` gets, for each sender on any host, its blocks for the receivers
// here.
void TwoLevels::exchange_bundles(const std::byte* rows, std::byte* bundles, std::byte* result) {
  const auto ranks = static_cast<std::size_t>(local_size_);
  std::vector<Copy>& copies = plan_.new_copies();
  std::vector<Parts::Part>& parts = plan_.new_parts();
  std::size_t column = 0;
  for (int host = 0; host < layout_.hosts(); ++host) {
    const std::size_t width = blocks_of(host, share_).size;
    copies.push_back({.to = bundles + (column * ranks),
                      .from = rows + column,
                      .bytes = width,
                      .blocks = ranks,
                      .to_stride = width,
                      .from_stride = blocks(call_.size / shares_)});
    parts.push_back({column * ranks, width * ranks});
    column += width;
  }
  add_copies(copies);
  Call call = between(Pattern::alltoall, bundles, result, 0);
  call.inputs = call.outputs = Partition::listed(parts, 1, column * ranks);
  add_between(call);
}

}  // namespace halyard::collective

// Who carries which share, and the stages that all collectives in two levels are made of.

#include "collective/across_hosts/two_levels.hpp"

#include <algorithm>

#include "collective/on_device/device_buffers.hpp"
#include "collective/on_node/offers.hpp"

namespace halyard::collective {
namespace {

int place_among(std::span<const int> ranks, int rank) {
  return static_cast<int>(std::ranges::lower_bound(ranks, rank) - ranks.begin());
}

}  // namespace

TwoLevels::TwoLevels(const Setting& setting, const Call& call, std::size_t slice, Plan& plan)
    : setting_{setting},
      call_{call},
      plan_{plan},
      index_{slice},
      root_place_{place_among(layout_.ranks_of(root_host_), call.root)},
      share_{(place_ - carrier(host_, 0) + local_size_) % local_size_} {}

// Not inlined, so that a call on one host does not pay for its registers.
[[gnu::noinline]] void TwoLevels::write(const Setting& setting, const Call& call, std::size_t slice,
                                        Plan& plan) {
  TwoLevels stages{setting, call, slice, plan};
  switch (call.pattern) {
    case Pattern::broadcast:
      return stages.broadcast();
    case Pattern::reduce:
      return stages.reduce();
    case Pattern::allgather:
      return stages.allgather();
    case Pattern::reduce_scatter:
      return stages.reduce_scatter();
    case Pattern::alltoall:
      return stages.alltoall();
    default:
      return stages.allreduce();  // A barrier reduces zero bytes.
  }
}

// On a host with more ranks than shares, the carriers rotate from slice to slice. On the root's
// host they start at the root, so that a small reduce ends there and needs no stage to hand it
// over.
int TwoLevels::carrier(int host, int share) const {
  const int size = layout_.size_of(host);
  if (size == shares_) return share;
  const auto earlier_shares =
      static_cast<int>(index_ * static_cast<std::size_t>(shares_) % static_cast<std::size_t>(size));
  return ((host == root_host_ ? root_place_ : 0) + earlier_shares + share) % size;
}

Partition TwoLevels::by_carrier(const Partition& shares) {
  if (local_size_ == shares_) return shares;
  std::vector<Parts::Part>& parts = plan_.new_parts();
  parts.resize(static_cast<std::size_t>(local_size_));
  for (int share = 0; share < shares_; ++share) {
    const ByteRange range = shares.of(share);
    parts[static_cast<std::size_t>(carrier(host_, share))] = {range.offset, range.size};
  }
  return Partition::listed(parts, 1, shares.total());
}

// Small data stays on the host, where it takes no call to the driver.
std::byte* TwoLevels::borrow(std::size_t size) {
  return device_ != nullptr && setting_.slicing.is_large ? device_->scratch(plan_.scratch, size)
                                                         : plan_.scratch.on_host(size);
}

Call TwoLevels::inside(Pattern pattern, const std::byte* input, std::byte* output,
                       std::size_t bytes) const {
  return {.pattern = pattern,
          .rank = place_,
          .size = local_size_,
          .root = carrier(host_, 0),
          .input = input,
          .output = output,
          .bytes = bytes,
          .reducer = call_.reducer,
          .device = device_};
}

Call TwoLevels::between(Pattern pattern, const std::byte* input, std::byte* output,
                        std::size_t bytes) const {
  Call call = inside(pattern, input, output, bytes);
  call.rank = host_;
  call.size = layout_.hosts();
  call.root = root_host_;
  return call;
}

void TwoLevels::add_inside(const Call& call) {
  if (local_size_ == 1) return;
  const std::size_t total = std::max({call.bytes, call.inputs.total(), call.outputs.total()});
  // Ranks learn from each other's offers that all data is on devices. An offer lies in the ring's
  // cell, which also holds very short parts, so the parts must be longer than a cell.
  const std::size_t least = std::max(Offers::kLeastBetweenDevices,
                                     sizeof(Ring::Cell) * static_cast<std::size_t>(local_size_));
  plan_.add(call, Stage::Way::on_node, layout_.ranks_of(host_)).devices_go_by_messages =
      setting_.may_have_devices && setting_.slicing.is_large && total >= least;
}

void TwoLevels::add_between(const Call& call) {
  plan_.carriers.resize(static_cast<std::size_t>(layout_.hosts()));
  for (int host = 0; int& rank : plan_.carriers) {
    rank = layout_.ranks_of(host)[static_cast<std::size_t>(carrier(host, share_))];
    ++host;
  }
  plan_.thresholds = setting_.slicing.between_hosts();
  Stage& stage = plan_.add(call, Stage::Way::messages, plan_.carriers);
  stage.crosses = true;
  stage.thresholds = &plan_.thresholds;
}

void TwoLevels::skip_between() { plan_.add({}, Stage::Way::copies).crosses = true; }

void TwoLevels::reduce_to_carriers(const std::byte* input, const Partition& parts,
                                   std::byte* output) {
  if (shares_ == 1) return add_inside(inside(Pattern::reduce, input, output, parts.total()));
  Call call = inside(Pattern::reduce_scatter, input, output, parts.of(place_).size);
  call.inputs = parts;
  call.uneven = !layout_.is_even();
  add_inside(call);
}

void TwoLevels::spread_from_carriers(std::byte* buffer, const Partition& parts) {
  if (shares_ == 1) return add_inside(inside(Pattern::broadcast, buffer, buffer, parts.total()));
  const ByteRange own = parts.of(place_);
  Call call = inside(Pattern::allgather, buffer + own.offset, buffer, own.size);
  call.outputs = parts;
  call.uneven = !layout_.is_even();
  add_inside(call);
}

}  // namespace halyard::collective

#include "collective/on_node/offers.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "collective/on_device/device_buffers.hpp"
#include "collective/on_node/lanes.hpp"
#include "memory/measure.hpp"

namespace halyard::collective {
namespace {

// For shorter parts, a direct run's last round costs more than the ring's second copy.
constexpr std::size_t kShortestDirectPart = std::size_t{32} << 10U;
// `process_vm_readv` pins each page, which cancels most of the gain on shorter parts.
constexpr std::size_t kShortestPartByKernel = std::size_t{128} << 10U;
constexpr std::size_t kLongestPartInCaches = std::size_t{2} << 20U;

bool suits_direct_run(const Call& call) {
  const bool all_read_all =
      call.pattern == Pattern::allgather || call.pattern == Pattern::alltoall ||
      call.pattern == Pattern::allreduce || call.pattern == Pattern::reduce_scatter;
  return all_read_all && !call.uneven && Lanes::longest_part(call) >= kShortestDirectPart;
}

// Whether `process_vm_readv` beats the ring. The ring copies a part with several readers in only
// once. Two ranks keep the ring in cache, so it wins on uncached parts, and on AMD's cores always.
bool suits_kernel(const Call& call) {
  const std::size_t part = Lanes::longest_part(call);
  if (call.reduces() || part < kShortestPartByKernel) return false;
  if (call.size == 2) return part <= kLongestPartInCaches && !has_core_groups();
  return call.pattern == Pattern::alltoall;
}

}  // namespace

bool Offers::start(const Stage& stage) {
  const Call& call = *stage.call;
  const bool may_go_directly = suits_direct_run(call);
  needs_all_ = may_go_directly || stage.devices_go_by_messages;
  if (!needs_all_ && !stage.shared_root_goes_by_messages) return false;

  stage_ = &stage;
  all_.assign(static_cast<std::size_t>(call.size), {});
  const std::size_t total = std::max({call.bytes, call.inputs.total(), call.outputs.total()});
  const bool uses_host =
      total != 0 && (call.device == nullptr || !call.device->has_no_host_memory());
  const bool is_large = total >= kLeastBetweenDevices;
  own_ = {.key = {}, .rank = static_cast<std::uint16_t>(call.rank)};
  if (may_go_directly) offer_input(call);
  if (uses_host) own_.flags |= Offer::kUsesHost;
  if (is_large) own_.flags |= Offer::kIsLarge;
  if (stage.shared_root_goes_by_messages && call.is_root() &&
      SharedArena::place_of({call.input, call.bytes}))
    own_.flags |= Offer::kIsSharedRoot;
  if (own_.address != nullptr || own_.has(Offer::kIsSharedRoot) ||
      (stage.devices_go_by_messages && is_large && !uses_host))
    own_.flags |= Offer::kWithholdsData;
  return true;
}

void Offers::offer_input(const Call& call) {
  const std::size_t size = Lanes::of(call).personal ? call.inputs.total() : call.bytes;
  const bool is_overwritten =
      call.pattern != Pattern::allgather && overlap({call.input, size}, {call.output, call.bytes});
  if (call.device != nullptr || is_overwritten) return;
  if (const auto place = SharedArena::place_of({call.input, size})) {
    own_.key = place->arena->expose(place->offset, size);
    own_.process = own_.key.arena.process;
  } else if (suits_kernel(call) && !kernel_has_refused_) {
    own_.process = ::getpid();
  } else {
    return;
  }
  own_.address = call.input;
  own_.original = &own_;
}

Offers::Way Offers::choose(const Ring& ring) {
  const Call& call = *stage_->call;
  for (int rank = 0; Offer& offer : all_) {
    if (rank == call.rank) {
      offer = own_;
    } else if (needs_all_ || rank == call.root) {
      std::memcpy(&offer, ring.cell_of(rank)->payload.data(), sizeof offer);
    }
    ++rank;
  }
  const auto any = [&](Offer::Flag flag) {
    return std::ranges::any_of(all_, [&](const Offer& offer) { return offer.has(flag); });
  };
  const bool is_on_devices =
      stage_->devices_go_by_messages && any(Offer::kIsLarge) && !any(Offer::kUsesHost);
  if (is_on_devices || any(Offer::kIsSharedRoot)) return Way::messages;
  if (std::ranges::all_of(all_, [](const Offer& offer) { return offer.key.size != 0; }))
    return Way::mapped;
  if (suits_kernel(call) &&
      std::ranges::all_of(all_, [](const Offer& offer) { return offer.address != nullptr; }))
    return Way::by_kernel;
  return any(Offer::kWithholdsData) ? Way::ring_anew : Way::ring;
}

}  // namespace halyard::collective

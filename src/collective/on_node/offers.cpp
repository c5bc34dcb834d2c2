#include "collective/on_node/offers.hpp"

#include <algorithm>
#include <cstring>

#include "collective/on_device/device_buffers.hpp"
#include "collective/on_node/lanes.hpp"
#include "memory/measure.hpp"

namespace halyard::collective {
namespace {

// For shorter parts, a direct run's last round costs more than the ring's second copy.
constexpr std::size_t kShortestDirectPart = std::size_t{32} << 10U;

bool suits_direct_run(const Call& call) {
  return is_all_to_all(call.pattern) && !call.uneven &&
         Lanes::longest_part(call) >= kShortestDirectPart;
}

}  // namespace

bool Offers::start(const Stage& stage) {
  const Call& call = *stage.call;
  const bool may_go_directly = suits_direct_run(call);
  needs_all_ = may_go_directly || stage.devices_go_by_messages;
  has_choice_ = may_go_directly && !call.reduces() && !kernel_has_refused_;
  const std::size_t part = Lanes::longest_part(call);
  by_kernel_ =
      has_choice_ && choices_for(call).kernel_is_next[transport::CopyChoices::range_of(part)];
  is_timing_ = has_choice_ && call.rank == 0 && choices_for(call).timed.of(part).needs_time();
  if (is_timing_) start_ = Clock::now();
  if (!needs_all_ && !stage.shared_root_goes_by_messages) return false;

  stage_ = &stage;
  all_.assign(static_cast<std::size_t>(call.size), {});
  const std::size_t total = std::max({call.bytes, call.inputs.total(), call.outputs.total()});
  const bool uses_host =
      total != 0 && (call.device == nullptr || !call.device->has_no_host_memory());
  const bool is_large = total >= kLeastBetweenDevices;
  own_ = {.key = {}, .rank = static_cast<std::uint16_t>(call.rank)};
  if (may_go_directly) offer_input(call);
  if (has_choice_ && choices_for(call).timed.of(part).by_kernel())
    own_.flags |= Offer::kKernelIsNext;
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
  } else if (by_kernel_) {
    own_.process = process_;
  } else {
    return;
  }
  own_.address = call.input;
  own_.original = &own_;
}

void Offers::note_end() {
  if (!has_choice_ || stage_->call->rank != 0) return;

  const std::size_t part = Lanes::longest_part(*stage_->call);
  choices_for(*stage_->call)
      .timed.of(part)
      .note(by_kernel_, part, is_timing_ ? Clock::now() - start_ : Clock::duration{});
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
  if (has_choice_)
    choices_for(call).kernel_is_next[transport::CopyChoices::range_of(Lanes::longest_part(call))] =
        all_.front().has(Offer::kKernelIsNext);
  const auto any = [&](Offer::Flag flag) {
    return std::ranges::any_of(all_, [&](const Offer& offer) { return offer.has(flag); });
  };
  const bool is_on_devices =
      stage_->devices_go_by_messages && any(Offer::kIsLarge) && !any(Offer::kUsesHost);
  const bool is_mapped =
      std::ranges::all_of(all_, [](const Offer& offer) { return offer.key.size != 0; });
  has_choice_ &= !is_on_devices && !is_mapped;
  if (is_on_devices || any(Offer::kIsSharedRoot)) return Way::messages;
  if (is_mapped) return Way::mapped;
  if (by_kernel_ &&
      std::ranges::all_of(all_, [](const Offer& offer) { return offer.address != nullptr; }))
    return Way::by_kernel;
  return any(Offer::kWithholdsData) ? Way::ring_anew : Way::ring;
}

}  // namespace halyard::collective

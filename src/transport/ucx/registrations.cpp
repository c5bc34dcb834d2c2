#include "transport/ucx/registrations.hpp"

#include <ucp/api/ucp.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/measure.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/process_hooks.hpp"
#include "transport/ucx/rma_hooks.hpp"

namespace halyard::ucx {
namespace {

constexpr std::size_t kMostKept = 1024;

Registration map(ucp_context_h context, ConstView memory, ucs_memory_type_t type,
                 ucs_status_t& status) {
  const QuicklyMaskedTraps masked;
  ucp_mem_map_params_t parameters{};
  parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                          UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): registering writes nothing
  parameters.address = const_cast<void*>(memory.data());
  parameters.length = memory.size();
  parameters.memory_type = type;
  ucp_mem_h handle = nullptr;
  status = ucp_mem_map(context, &parameters, &handle);
  if (status != UCS_OK) return nullptr;
  return {handle, [context](ucp_mem_h last) { ucp_mem_unmap(context, last); }};
}

Registration map(ucp_context_h context, const cuda::Allocation& allocation, std::uint64_t cards) {
  const cuda::Scope scope{allocation.device};
  ucs_status_t status = UCS_OK;
  Registration registration =
      map(context, {allocation.start, allocation.size}, UCS_MEMORY_TYPE_CUDA, status);
  check(status, "registering device memory");
  if (cards != 0 && (domains_of(context, registration.get()) & cards) == 0) return nullptr;
  return registration;
}

}  // namespace

Registration register_host_memory(ucp_context* context, ConstView memory) {
  ucs_status_t status = UCS_OK;
  return map(context, memory, UCS_MEMORY_TYPE_HOST, status);
}

Registration Registrations::find(ConstView on_device, protocol::Link::Use use) {
  const bool for_ipc = use != protocol::Link::Use::target;
  const cuda::Allocation first = cuda::allocation_at(on_device.data());
  if (first.kind != MemoryKind::device || (for_ipc && !first.can_be_exported)) return nullptr;
  const std::optional<cuda::Allocation> covered = cuda::extend(first, on_device);
  if (!covered) return nullptr;
  const cuda::Allocation& allocation = *covered;
  const std::pair range{allocation.start, allocation.size};
  const std::scoped_lock lock{mutex_};
  auto found = by_start_.find(range);
  if (found == by_start_.end() || found->second.allocation != allocation.id) {
    make_room();
    // A failure is kept too, so that it is not paid for again.
    Entry entry{.allocation = allocation.id, .handle = nullptr};
    if (const error_code error =
            attempt([&] { entry.handle = map(context_, allocation, cards_); })) {
      log(LogLevel::warn, "some device memory is staged through the host: ", error.message());
    }
    found = by_start_.insert_or_assign(range, std::move(entry)).first;
  }
  Entry& entry = found->second;
  entry.last_use = ++uses_;
  if (for_ipc && !std::exchange(entry.was_source, true))
    entry.follows_a_source = note_source({allocation.start, allocation.size});
  return use == protocol::Link::Use::first_source && entry.follows_a_source ? nullptr
                                                                            : entry.handle;
}

Registration Registrations::expose(ConstView memory, bool is_read_only) {
  const Call call;
  std::optional<cuda::Scope> scope;
  if (is_on_device(memory)) scope.emplace(cuda::allocation_at(memory.data()).device);
  std::optional<ReadOnlyRegistrations> read_only;
  if (is_read_only) read_only.emplace();
  ucs_status_t status = UCS_OK;
  Registration registration =
      map(context_, memory, scope ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST, status);
  check(status, "registering the region, for which ulimit -l must have room");
  const auto cards = std::popcount(domains_of(context_, registration.get()) & cards_);
  if (cards == 0) throw system_error{Error::transport_failure, "no card reaches its memory"};
  if (read_only && std::cmp_less(read_only->count(), cards))
    throw system_error{Error::transport_failure, "its key would let peers write"};
  return registration;
}

bool Registrations::note_source(ConstView allocation) {
  const auto* const first = static_cast<const std::byte*>(allocation.data());
  const std::byte* const last = first + allocation.size();
  std::pair merged{first, last};
  bool overlaps = false;
  for (auto next = sources_.upper_bound(last); next != sources_.begin();) {
    const auto [start, end] = *--next;
    if (end < first) break;
    overlaps |= start < last && first < end;
    merged = {std::min(merged.first, start), std::max(merged.second, end)};
    next = sources_.erase(next);
  }
  sources_.insert(merged);
  return overlaps;
}

void Registrations::make_room() {
  std::erase_if(by_start_, [](const auto& entry) {
    const auto [start, size] = entry.first;
    const auto now = cuda::extend(cuda::allocation_at(start), {start, size});
    return !now || now->id != entry.second.allocation;
  });
  if (by_start_.size() < kMostKept) return;
  by_start_.erase(std::ranges::min_element(
      by_start_, {}, [](const auto& entry) { return entry.second.last_use; }));
}

}  // namespace halyard::ucx

#include "memory/cuda/programs_copies.hpp"

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "core/per_thread.hpp"
#include "memory/cuda/device_wide.hpp"
#include "memory/cuda/driver.hpp"

namespace halyard::cuda {
namespace {

enum class Stage : std::uint8_t {
  asynchronous,
  /// New copies are synchronous, but earlier ones may still be under way.
  landing,
  landed,
};

struct ContextCopies {
  std::mutex mutex;
  std::atomic<Stage> stage = Stage::asynchronous;
  /// Marks the end of the earlier copies. Never destroyed, because another thread may be using it.
  CUevent_st* event = nullptr;
};

ContextCopies& copies_of(int device) {
  static auto& all = *new std::vector<ContextCopies>(static_cast<std::size_t>(device_count()));
  return all.at(static_cast<std::size_t>(device));
}

struct LaterScopes {
  int count = 0;
};

bool try_for_allocation(const Allocation& allocation) {
  const unsigned yes = 1;
  return driver().set_attribute(&yes, Attribute::synchronous_copies, allocation.start) ==
         Result::success;
}

}  // namespace

// Unlike an allocation's setting, a context's does not wait for the copies before it.
void make_copies_synchronous(int device) {
  ContextCopies& copies = copies_of(device);
  if (copies.stage != Stage::asynchronous || driver().context_set_flags == nullptr) return;
  const std::scoped_lock lock{copies.mutex};
  if (copies.stage != Stage::asynchronous) return;
  unsigned flags = 0;
  check(driver().context_flags(&flags), "asking for a context's flags");
  check(driver().context_set_flags(flags | kSynchronousCopies), "setting a context's flags");
  const bool can_record = !is_capturing(nullptr);
  if (can_record) {
    check(driver().event_create(&copies.event, kEventWithoutTiming), "making an event");
    check(driver().event_record(copies.event, nullptr), "recording an event");
  }
  copies.stage = can_record ? Stage::landing : Stage::landed;
}

bool have_copies_landed(int device) {
  ContextCopies& copies = copies_of(device);
  if (copies.stage != Stage::landing) return true;
  const Scope scope{device};
  if (!is_done(driver().event_query(copies.event))) return false;
  copies.stage = Stage::landed;
  return true;
}

void await_programs_copies(const Allocation& allocation) {
  ContextCopies& copies = copies_of(allocation.device);
  if (allocation.has_synchronous_copies || copies.stage == Stage::landed ||
      per_thread<LaterScopes>().count != 0)
    return;
  const Scope scope{allocation.device};
  if (driver().context_set_flags == nullptr) {
    try_device_wide([&] {
      if (!try_for_allocation(allocation) && !is_capturing(nullptr))
        check(driver().stream_synchronize(nullptr), "waiting for the program's copies");
    });
  } else if (copies.stage != Stage::asynchronous || !try_for_allocation(allocation)) {
    // Memory from `cuMemMap` has no setting of its own.
    make_copies_synchronous(allocation.device);
    if (copies.stage == Stage::landing)
      check(driver().event_synchronize(copies.event), "waiting for the program's copies");
    copies.stage = Stage::landed;
  }
  KnownAllocations::note_synchronous(allocation);
}

CopiesAwaitedLater::CopiesAwaitedLater() { ++per_thread<LaterScopes>().count; }

CopiesAwaitedLater::~CopiesAwaitedLater() { --per_thread<LaterScopes>().count; }

}  // namespace halyard::cuda

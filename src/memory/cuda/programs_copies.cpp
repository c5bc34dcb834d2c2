#include "memory/cuda/programs_copies.hpp"

#include <atomic>
#include <mutex>
#include <vector>

#include "core/per_thread.hpp"
#include "memory/cuda/device_wide.hpp"
#include "memory/cuda/driver.hpp"

namespace halyard::cuda {
namespace {

struct ContextCopies {
  std::mutex mutex;
  std::atomic<bool> are_synchronous = false;
  /// Marks the end of the copies before that. Null once they have landed.
  std::atomic<CUevent_st*> earlier = nullptr;
  /// The same for good. It is never destroyed, because another thread may be using it.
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
  if (copies.are_synchronous || driver().context_set_flags == nullptr) return;
  const std::scoped_lock lock{copies.mutex};
  if (copies.are_synchronous) return;
  unsigned flags = 0;
  check(driver().context_flags(&flags), "asking for a context's flags");
  check(driver().context_set_flags(flags | kSynchronousCopies), "setting a context's flags");
  if (!is_capturing(nullptr)) {
    check(driver().event_create(&copies.event, kEventWithoutTiming), "making an event");
    check(driver().event_record(copies.event, nullptr), "recording an event");
    copies.earlier = copies.event;
  }
  copies.are_synchronous = true;
}

bool have_copies_landed(int device) {
  ContextCopies& copies = copies_of(device);
  CUevent_st* const earlier = copies.earlier;
  if (earlier == nullptr) return true;
  const Scope scope{device};
  if (!is_done(driver().event_query(earlier))) return false;
  copies.earlier = nullptr;
  return true;
}

void await_programs_copies(const Allocation& allocation) {
  ContextCopies& copies = copies_of(allocation.device);
  if (allocation.has_synchronous_copies || (copies.are_synchronous && copies.earlier == nullptr) ||
      per_thread<LaterScopes>().count != 0)
    return;
  const Scope scope{allocation.device};
  if (driver().context_set_flags == nullptr) {
    try_device_wide([&] {
      if (!try_for_allocation(allocation) && !is_capturing(nullptr))
        check(driver().stream_synchronize(nullptr), "waiting for the program's copies");
    });
  } else if (copies.are_synchronous || !try_for_allocation(allocation)) {
    // Memory from `cuMemMap` has no setting of its own.
    make_copies_synchronous(allocation.device);
    if (CUevent_st* const earlier = copies.earlier)
      check(driver().event_synchronize(earlier), "waiting for the program's copies");
    copies.earlier = nullptr;
  }
  KnownAllocations::note_synchronous(allocation);
}

CopiesAwaitedLater::CopiesAwaitedLater() { ++per_thread<LaterScopes>().count; }

CopiesAwaitedLater::~CopiesAwaitedLater() { --per_thread<LaterScopes>().count; }

}  // namespace halyard::cuda

#include <algorithm>
#include <atomic>
#include <bit>
#include <halyard/core/detail/block.hpp>

#include "core/per_thread.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace halyard::detail {
namespace {

// Stand-ins for a thread that has no cache. Both stay empty and without room, so the inline paths
// fall through to the functions below without a test of their own.
constinit FreeLists before_first_use{};
constinit FreeLists after_thread_exit{};

}  // namespace

[[gnu::tls_model("initial-exec")]] thread_local constinit FreeLists* free_lists = &before_first_use;

namespace {

constexpr std::size_t kLargestLinear = kLinearClasses * kCacheLine;

// The cache of a size class grows in steps of this many bytes. A step holds at least one block.
constexpr std::size_t kGrantStep = std::size_t{64} << 10U;
constexpr std::size_t kStepsPerClass = 64;
constexpr std::size_t kStepsPerThread = 128;
constexpr std::size_t kStepsPerProcess = 1024;
// A thread gets this many steps even when other threads have used up `kStepsPerProcess`.
constexpr std::size_t kAssuredSteps = 8;

constinit std::atomic<std::size_t> steps_of_process{0};

constexpr std::size_t class_of(std::size_t size) {
  if (size <= kLargestLinear) return (size - 1) / kCacheLine;
  return kLinearClasses - 1 + static_cast<std::size_t>(std::bit_width((size - 1) / kLargestLinear));
}

constexpr std::size_t size_of(std::size_t size_class) {
  return size_class < kLinearClasses ? (size_class + 1) * kCacheLine
                                     : kLargestLinear << (size_class - kLinearClasses + 1);
}

static_assert(size_of(kSizeClasses - 1) <= kGrantStep);

struct BlockCache : FreeLists {
  BlockCache() : FreeLists{} {}
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();

  /// Lets a size class cache one more step. False if it has its fair share already.
  bool grant_room(std::size_t size_class) {
    if (steps[size_class] == kStepsPerClass) return false;
    if (total_steps >= kAssuredSteps &&
        (total_steps == kStepsPerThread || steps_of_process >= kStepsPerProcess)) {
      const auto largest =
          static_cast<std::size_t>(std::ranges::max_element(steps) - steps.begin());
      if (steps[largest] <= steps[size_class] + 1) return false;
      take_room_back(largest);
    }
    ++steps[size_class];
    ++total_steps;
    ++steps_of_process;
    (*this)[size_class].room += kGrantStep / size_of(size_class);
    return true;
  }

  void take_room_back(std::size_t size_class) {
    FreeList& list = (*this)[size_class];
    const std::size_t blocks = kGrantStep / size_of(size_class);
    while (list.room < blocks) ::operator delete(list.pop());
    list.room -= blocks;
    --steps[size_class];
    --total_steps;
    --steps_of_process;
  }

  std::array<std::size_t, kSizeClasses> steps{};
  std::size_t total_steps = 0;
};

FreeLists*& own_lists() {
#ifdef __SANITIZE_ADDRESS__
  // Hides the cache from the inline paths, so that every block passes the poisoning below.
  thread_local constinit FreeLists* hidden = &before_first_use;
  return hidden;
#else
  return free_lists;
#endif
}

BlockCache::~BlockCache() {
  own_lists() = &after_thread_exit;
  for (std::size_t i = 0; i < kSizeClasses; ++i) {
    while (steps[i] != 0) take_room_back(i);
  }
}

bool make_room_in(std::size_t size_class) {
  FreeLists* lists = own_lists();
  return lists != &before_first_use && lists != &after_thread_exit &&
         static_cast<BlockCache*>(lists)->grant_room(size_class);
}

}  // namespace

[[gnu::noinline]] void* allocate_any_block(std::size_t size) {
  const std::size_t size_class = class_of(size);
  if (size_class >= kSizeClasses) return ::operator new(size);
  FreeList& list = (*own_lists())[size_class];
  if (list.head == nullptr) {
    if (own_lists() == &before_first_use) own_lists() = &per_thread<BlockCache>();
    return ::operator new(size_of(size_class));
  }
  ASAN_UNPOISON_MEMORY_REGION(list.head, size_of(size_class));
  return list.pop();
}

[[gnu::noinline]] void free_any_block(void* block, std::size_t size) noexcept {
  const std::size_t size_class = class_of(size);
  if (size_class >= kSizeClasses) return ::operator delete(block);
  FreeList& list = (*own_lists())[size_class];
  if (list.room == 0 && !make_room_in(size_class)) return ::operator delete(block);
  list.push(block);
  // The block's `next` pointer stays readable, or the leak checker would lose the rest of the list.
  ASAN_POISON_MEMORY_REGION(list.head + 1, size_of(size_class) - sizeof(FreeBlock));
}

}  // namespace halyard::detail

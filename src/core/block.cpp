#include <array>
#include <bit>
#include <halyard/core/detail/block.hpp>
#include <new>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace halyard::detail {
namespace {

// Classes grow by a cache line up to kLargestLinear, and double from there.
constexpr std::size_t kLine = 64;
constexpr std::size_t kLargestLinear = 512;
constexpr std::size_t kLinearClasses = kLargestLinear / kLine;
constexpr std::size_t kLargestCached = 16384;
constexpr std::size_t kBytesPerClass = std::size_t{4} << 20U;

constexpr std::size_t class_of(std::size_t size) {
  if (size <= kLargestLinear) [[likely]]
    return (size - 1) / kLine;
  return kLinearClasses - 1 + static_cast<std::size_t>(std::bit_width((size - 1) / kLargestLinear));
}

constexpr std::size_t size_of(std::size_t size_class) {
  return size_class < kLinearClasses ? (size_class + 1) * kLine
                                     : kLargestLinear << (size_class - kLinearClasses + 1);
}

struct FreeBlock {
  FreeBlock* next;
};

struct FreeList {
  FreeBlock* head;
  std::size_t room;  // Zero before the thread's first allocation and after its exit.
};

// Trivial and initial-exec, so that reaching it is one instruction.
[[gnu::tls_model(
    "initial-exec")]] thread_local std::array<FreeList, class_of(kLargestCached) + 1> free_lists;

struct CacheLifetime {
  CacheLifetime() {
    for (std::size_t i = 0; i < free_lists.size(); ++i) {
      free_lists[i].room = kBytesPerClass / size_of(i);
    }
  }
  CacheLifetime(const CacheLifetime&) = delete;
  CacheLifetime& operator=(const CacheLifetime&) = delete;
  ~CacheLifetime() {
    for (FreeList& list : free_lists) {
      while (list.head != nullptr) ::operator delete(std::exchange(list.head, list.head->next));
      list.room = 0;
    }
  }
};

[[gnu::noinline]] void* allocate_fresh(std::size_t size_class) {
  thread_local const CacheLifetime lifetime;
  return ::operator new(size_of(size_class));
}

}  // namespace

void* allocate_block(std::size_t size) {
  if (size > kLargestCached) [[unlikely]]
    return ::operator new(size);
  FreeList& list = free_lists[class_of(size)];
  FreeBlock* block = list.head;
  if (block == nullptr) [[unlikely]]
    return allocate_fresh(class_of(size));
  ASAN_UNPOISON_MEMORY_REGION(block, size_of(class_of(size)));
  list.head = block->next;
  ++list.room;
  return block;
}

void free_block(void* block, std::size_t size) noexcept {
  if (size > kLargestCached || free_lists[class_of(size)].room == 0) [[unlikely]] {
    ::operator delete(block);
    return;
  }
  FreeList& list = free_lists[class_of(size)];
  list.head = new (block) FreeBlock{list.head};
  --list.room;
  // The link stays readable, or the leak checker would lose the rest of the list.
  ASAN_POISON_MEMORY_REGION(list.head + 1, size_of(class_of(size)) - sizeof(FreeBlock));
}

}  // namespace halyard::detail

#include <bit>
#include <halyard/core/detail/block.hpp>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace halyard::detail {

[[gnu::tls_model("initial-exec")]] thread_local constinit FreeLists free_lists{};

namespace {

constexpr std::size_t kLargestLinear = kLinearClasses * kCacheLine;
constexpr std::size_t kBytesPerClass = std::size_t{4} << 20U;

constexpr std::size_t class_of(std::size_t size) {
  if (size <= kLargestLinear) return (size - 1) / kCacheLine;
  return kLinearClasses - 1 + static_cast<std::size_t>(std::bit_width((size - 1) / kLargestLinear));
}

constexpr std::size_t size_of(std::size_t size_class) {
  return size_class < kLinearClasses ? (size_class + 1) * kCacheLine
                                     : kLargestLinear << (size_class - kLinearClasses + 1);
}

FreeLists& lists() {
#ifdef __SANITIZE_ADDRESS__
  // The inline paths then find nothing, and every block passes the poisoning below.
  thread_local constinit FreeLists hidden{};
  return hidden;
#else
  return free_lists;
#endif
}

struct CacheLifetime {
  CacheLifetime() {
    for (std::size_t i = 0; i < kSizeClasses; ++i) lists()[i].room = kBytesPerClass / size_of(i);
  }
  CacheLifetime(const CacheLifetime&) = delete;
  CacheLifetime& operator=(const CacheLifetime&) = delete;
  ~CacheLifetime() {
    for (FreeList& list : lists()) {
      while (list.head != nullptr) ::operator delete(list.pop());
      list.room = 0;
    }
  }
};

}  // namespace

[[gnu::noinline]] void* allocate_any_block(std::size_t size) {
  const std::size_t size_class = class_of(size);
  if (size_class >= kSizeClasses) return ::operator new(size);
  FreeList& list = lists()[size_class];
  if (list.head == nullptr) {
    thread_local const CacheLifetime lifetime;
    return ::operator new(size_of(size_class));
  }
  ASAN_UNPOISON_MEMORY_REGION(list.head, size_of(size_class));
  return list.pop();
}

[[gnu::noinline]] void free_any_block(void* block, std::size_t size) noexcept {
  const std::size_t size_class = class_of(size);
  if (size_class >= kSizeClasses || lists()[size_class].room == 0) return ::operator delete(block);
  lists()[size_class].push(block);
  // The link stays readable, or the leak checker would lose the rest of the list.
  ASAN_POISON_MEMORY_REGION(lists()[size_class].head + 1, size_of(size_class) - sizeof(FreeBlock));
}

}  // namespace halyard::detail

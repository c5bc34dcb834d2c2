#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <halyard/core/export.hpp>
#include <new>
#include <utility>

namespace halyard::detail {

// Memory from a per-thread cache, so that the steady state takes no lock and calls no allocator.
// Any thread may free a block. Sizes are rounded up to a class: by a cache line at first, and by
// doubling from there. A thread keeps at most 8 MiB, and all threads together 64 MiB, beyond which
// each still gets 512 KiB.

inline constexpr std::size_t kCacheLine = 64;
inline constexpr std::size_t kLinearClasses = 16;
inline constexpr std::size_t kSizeClasses = 22;

struct FreeBlock {
  FreeBlock* next;
};

struct FreeList {
  FreeBlock* head;
  std::size_t room;  // How many more blocks the list may take.

  void* pop() {
    ++room;
    return std::exchange(head, head->next);
  }

  void push(void* block) {
    --room;
    head = new (block) FreeBlock{head};
  }
};

using FreeLists = std::array<FreeList, kSizeClasses>;

// Initial-exec, so that access needs no call. That makes it static thread-local data, which is
// scarce for a library that `dlopen` loads, so it is only a pointer. It is never null.
[[gnu::tls_model("initial-exec")]] HALYARD_API extern thread_local constinit FreeLists* free_lists;

HALYARD_API void* allocate_any_block(std::size_t size);
HALYARD_API void free_any_block(void* block, std::size_t size) noexcept;

inline void* allocate_block(std::size_t size) {
  const std::size_t size_class = (size - 1) / kCacheLine;
  if (size_class < kLinearClasses && (*free_lists)[size_class].head != nullptr) [[likely]] {
    return (*free_lists)[size_class].pop();
  }
  return allocate_any_block(size);
}

inline void free_block(void* block, std::size_t size) noexcept {
  const std::size_t size_class = (size - 1) / kCacheLine;
  if (size_class < kLinearClasses && (*free_lists)[size_class].room != 0) [[likely]] {
    return (*free_lists)[size_class].push(block);
  }
  free_any_block(block, size);
}

/// Makes `new` and `delete` of a derived class use the block cache.
struct Cached {
  // NOLINTNEXTLINE(misc-new-delete-overloads): only the sized form can find the block's class
  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* block, std::size_t size) noexcept { free_block(block, size); }
};

/// Owns bytes from the cache.
class Block {
 public:
  Block() = default;
  explicit Block(std::size_t size)
      : data_{size == 0 ? nullptr : static_cast<std::byte*>(allocate_block(size))}, size_{size} {}

  Block(const Block& other) : Block{other.size_} {
    if (data_ != nullptr) std::memcpy(data_, other.data_, size_);
  }
  Block(Block&& other) noexcept
      : data_{std::exchange(other.data_, nullptr)}, size_{std::exchange(other.size_, 0)} {}
  Block& operator=(Block other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Block() {
    if (data_ != nullptr) free_block(data_, size_);
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace halyard::detail

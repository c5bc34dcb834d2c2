#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Copies of ranges that do not overlap. An empty range may be null.
namespace halyard {

/// In the way that is fastest on this processor.
void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t size);

void copy_by_vectors(std::byte* to, const std::byte* from, std::size_t size);

/// For what is likely to be in this core's caches, both sides of it.
void copy_nearby(std::byte* to, const std::byte* from, std::size_t size);

/// Writes straight to main memory. What this thread stores afterwards is seen after it.
void copy_past_caches(std::byte* to, const std::byte* from, std::size_t size);

/// For an output so large that it would leave the caches unread, after pushing all else out.
void copy_into_huge_output(std::byte* to, const std::byte* from, std::size_t size);

/// Returns the end of what it wrote.
inline std::byte* copy_bytes(void* to, const void* from, std::size_t size) {
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  constexpr std::size_t word = 8;
  if (size >= word && size <= 2 * word) {
    // Two overlapping words cost less than the call.
    std::memcpy(target, source, word);
    std::memcpy(target + size - word, source + size - word, word);
  } else if (size > 2048) {
    copy_many_bytes(target, source, size);
  } else if (size != 0) {
    std::memcpy(target, source, size);
  }
  return target + size;
}

/// Copies into memory that another core has read before and will read again. Between cores that
/// share no cache, the way through main memory is twice as fast; between others it is half as fast.
/// A virtual machine hides which it is, and changes it, so this keeps timing both.
class HandOver {
 public:
  void copy(std::byte* to, const std::byte* from, std::size_t size) {
    if (size < kSmallestWithAChoice) {
      copy_bytes(to, from, size);
    } else {
      copy_large(to, from, size);
    }
  }

 private:
  /// Nanoseconds per byte.
  struct Trial {
    double cached = HUGE_VAL;  // The best.
    double past = 0;           // The mean, because the first stores only fill buffers.
  };

  static constexpr std::size_t kSmallestWithAChoice = 4096;

  void copy_large(std::byte* to, const std::byte* from, std::size_t size);
  void copy_step(std::byte* to, const std::byte* from, std::size_t size);

  unsigned copies_ = 0;
  bool past_caches_ = false;
  Trial trial_;
  /// Of the way past the caches, when it was last in use.
  double settled_cost_ = HUGE_VAL;
};

}  // namespace halyard

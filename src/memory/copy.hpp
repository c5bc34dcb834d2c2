#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Copies of ranges that do not overlap. An empty range may be null.
namespace halyard {

/// Copies a large range in the way that is fastest on this processor.
void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t size);

void copy_by_vectors(std::byte* to, const std::byte* from, std::size_t size);

/// For a source and a target that are both likely to be in this core's caches.
void copy_nearby(std::byte* to, const std::byte* from, std::size_t size);

/// Writes straight to main memory, and ends with a fence that orders it before later stores.
void copy_past_caches(std::byte* to, const std::byte* from, std::size_t size);

/// An output this large would evict all else from the caches, and be evicted before it is read.
inline constexpr std::size_t kHugeOutput = std::size_t{8} << 20U;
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

/// Asks for a cache line that this core is about to write.
inline void prefetch_for_write(const void* line) {
#ifdef __x86_64__
  // The built-in would only read, unless the whole library were compiled for newer processors.
  asm("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

/// True on AMD, whose cores come in groups. Each group has a last-level cache that holds only what
/// its cores have evicted. A line moves fastest once it is there, and slowest between groups.
bool has_core_groups();

/// Copies into memory that another core has read before and will read again. What is fastest there
/// differs severalfold between processors, and with where the two cores lie, which a virtual
/// machine hides and changes. So this class times a few of its copies. It takes the faster of a
/// vector loop and the string instruction, which need not fetch the lines that it overwrites. If
/// even that is slow, it bypasses the caches for a while.
class AdaptiveCopy {
 public:
  /// `own` is for the opposite way, out of such memory. That never bypasses the caches.
  enum class Target : std::uint8_t { shared, own };
  explicit AdaptiveCopy(Target target = Target::shared) : target_{target} {}

  void copy(std::byte* to, const std::byte* from, std::size_t size) {
    if (size < kSmallestWithAChoice) {
      copy_bytes(to, from, size);
    } else {
      copy_large(to, from, size);
    }
  }

 private:
  static constexpr std::size_t kSmallestWithAChoice = 2048;

  void copy_large(std::byte* to, const std::byte* from, std::size_t size);
  void copy_timed(std::byte* to, const std::byte* from, std::size_t size);

  Target target_;
  bool by_string_ = false;
  unsigned timed_copies_ = 0;
  /// Picoseconds for a byte, by vectors and by the string instruction. Zero until it is known.
  std::array<std::size_t, 2> costs_{};
  std::size_t left_past_caches_ = 0;
  std::size_t left_untimed_ = 0;
  /// How many bytes last bypassed the caches. It doubles while cached copies stay slow, and starts
  /// small because they are also slow when the caches are only cold.
  std::size_t last_spell_ = 0;
  /// Rises with each slow copy, and falls with each fast one.
  unsigned suspicion_ = 0;
};

}  // namespace halyard

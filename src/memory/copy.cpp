#include "memory/copy.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <string>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/text.hpp"

namespace halyard {
namespace {

using Picoseconds = std::chrono::duration<std::size_t, std::pico>;

constexpr std::size_t kLine = 64;
constexpr std::size_t kShortestWorthAFence = 4096;

constexpr std::size_t kTimedPart = std::size_t{16} << 10U;
constexpr std::size_t kUntimedBytes = std::size_t{256} << 10U;
constexpr unsigned kTimedCopiesPerTrial = 8;
// A single slow copy may only have met an interrupt or a page fault.
constexpr unsigned kSlowCopiesToBeSure = 4;
// A spell is the number of bytes that bypass the caches before a cached copy is timed again.
constexpr std::size_t kShortestSpell = std::size_t{256} << 10U;
constexpr std::size_t kLongestSpell = std::size_t{16} << 20U;

#ifdef __x86_64__
// Copies several pages in turn, because the processor prefetches one stream per page and so keeps
// more lines in flight. It never prefetches past the end, where another core may be reading.
template <std::size_t streams, std::size_t ahead>
[[gnu::target("avx2,prfchw")]] void copy_lines(std::byte* to, const std::byte* from,
                                               std::size_t length) {
  for (std::size_t done = 0; done < length; done += kLine) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      const std::size_t offset = (stream * length) + done;
      if (done + ahead < length) __builtin_prefetch(to + offset + ahead, 1);
      const auto* source = reinterpret_cast<const __m256i*>(from + offset);
      auto* target = reinterpret_cast<__m256i*>(to + offset);
      _mm256_storeu_si256(target, _mm256_loadu_si256(source));
      _mm256_storeu_si256(target + 1, _mm256_loadu_si256(source + 1));
    }
  }
}

[[gnu::target("avx512f")]] void copy_by_whole_lines(std::byte* to, const std::byte* from,
                                                    std::size_t size) {
  _mm512_storeu_si512(to, _mm512_loadu_si512(from));
  const std::size_t last = size - kLine;
  for (std::size_t done = -reinterpret_cast<std::uintptr_t>(to) % kLine; done < last; done += kLine)
    _mm512_store_si512(to + done, _mm512_loadu_si512(from + done));
  _mm512_storeu_si512(to + last, _mm512_loadu_si512(from + last));
}
#endif

// AMD's `rep movsb` is up to 25 times slower if the target's offset in its page is just above the
// source's. That is common, because a large block from malloc starts 16 bytes into a page.
bool defeats_string(const std::byte* to, const std::byte* from) {
  const auto lead = reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
  return (lead - 1) % 4096 < 31;
}

void copy_cached([[maybe_unused]] bool by_string, std::byte* to, const std::byte* from,
                 std::size_t size) {
#ifdef __x86_64__
  if (by_string && !defeats_string(to, from)) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return;
  }
  if (!has_core_groups()) return copy_by_vectors(to, from, size);
#endif
  copy_many_bytes(to, from, size);
}

// The time per byte beyond which a copy must have crossed core groups. Within a group it takes
// less, even into cold memory. Zen 5, the first with VP2INTERSECT, is twice as fast in both cases.
Picoseconds slow_byte() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vp2intersect")) return Picoseconds{100};
#endif
  return Picoseconds{220};
}

// Asks the kernel and not CPUID, which valgrind and emulators answer in their own way. The layout
// of shared memory depends on the answer, so all processes of a host must agree.
[[gnu::noinline, gnu::cold]] bool kernel_reports_amd() {
  std::ifstream facts = file_reader("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line) && !line.empty();) {
    if (line.starts_with("vendor_id")) return line.ends_with("AuthenticAMD");
  }
  return false;
}

}  // namespace

// glibc would use `rep movsb`. On Skylake and Zen 3 a loop that prefetches is faster, most of all
// into lines that another core holds; on Zen 4 a plain loop is. VBMI tells the generations apart.
[[gnu::noinline]] void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t size) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx512vbmi")) return copy_by_vectors(to, from, size);
  if (has_core_groups() && size >= kLine) return copy_by_whole_lines(to, from, size);
#endif
  copy_nearby(to, from, size);
}

[[gnu::noinline]] void copy_nearby(std::byte* to, const std::byte* from, std::size_t size) {
  if (defeats_string(to, from)) return copy_by_vectors(to, from, size);
  if (size != 0) std::memcpy(to, from, size);
}

void copy_by_vectors(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __x86_64__
  if (size > kLine && __builtin_cpu_supports("avx2")) {
    constexpr std::size_t page = 4096;
    done = -reinterpret_cast<std::uintptr_t>(to) % kLine;
    if (done != 0) std::memcpy(to, from, kLine);
    for (; size - done >= 4 * page; done += 4 * page)
      copy_lines<4, 256>(to + done, from + done, page);
    const std::size_t lines = (size - done) / kLine * kLine;
    copy_lines<1, 1024>(to + done, from + done, lines);
    done += lines;
  }
#endif
  if (done != size) std::memcpy(to + done, from + done, size - done);
}

bool has_core_groups() {
  static const bool answer = kernel_reports_amd();
  return answer;
}

// Only AMD's cores gain from stores that bypass the caches: Intel's have too few buffers for them.
[[gnu::noinline]] void copy_into_huge_output(std::byte* to, const std::byte* from,
                                             std::size_t size) {
  const bool gains = has_core_groups() && size >= kShortestWorthAFence;
  gains ? copy_past_caches(to, from, size) : void(copy_bytes(to, from, size));
}

void copy_past_caches(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __x86_64__
  done = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % kLine);
  copy_bytes(to, from, done);
  for (; size - done >= kLine; done += kLine) {
    const auto* source = reinterpret_cast<const __m128i*>(from + done);
    auto* target = reinterpret_cast<__m128i*>(to + done);
    for (std::size_t i = 0; i < kLine / sizeof(__m128i); ++i) {
      _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
    }
  }
  _mm_sfence();
#endif
  copy_bytes(to + done, from + done, size - done);
}

void AdaptiveCopy::copy_large(std::byte* to, const std::byte* from, std::size_t size) {
  while (size >= kSmallestWithAChoice && left_past_caches_ == 0 && left_untimed_ == 0) {
    const std::size_t part = std::min(size, kTimedPart);
    copy_timed(std::exchange(to, to + part), std::exchange(from, from + part), part);
    size -= part;
  }
  const bool goes_past = left_past_caches_ != 0;
  goes_past ? copy_past_caches(to, from, size) : copy_cached(by_string_, to, from, size);
  std::size_t& left = goes_past ? left_past_caches_ : left_untimed_;
  left -= std::min(left, size);
}

void AdaptiveCopy::copy_timed(std::byte* to, const std::byte* from, std::size_t size) {
  const bool is_trial =
      ++timed_copies_ % kTimedCopiesPerTrial == 0 || costs_.at(by_string_ ? 0 : 1) == 0;
  const bool by_string = by_string_ != is_trial;
  // Without the fences, much of a copy would still be in the processor's store buffer.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto start = std::chrono::steady_clock::now();
  copy_cached(by_string, to, from, size);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const Picoseconds per_byte = Picoseconds{std::chrono::steady_clock::now() - start} / size;
  // A cost falls at once and rises slowly, because interrupts only ever add time.
  std::size_t& cost = costs_.at(by_string ? 1 : 0);
  cost = cost == 0 ? per_byte.count() + 1 : std::min(per_byte.count() + 1, cost + (cost / 4) + 1);
  // In a close race the string instruction is the better guess: it leaves the store buffer free.
  by_string_ = costs_[1] < costs_[0] + (costs_[0] / 8);
  if (is_trial) return;
  if (per_byte < slow_byte() || target_ == Target::own || !has_core_groups() ||
      size < kShortestWorthAFence) {
    if (suspicion_ != 0) --suspicion_;
    if (suspicion_ != 0) return;
    left_untimed_ = kUntimedBytes;
    last_spell_ /= 2;
  } else if (++suspicion_ == kSlowCopiesToBeSure) {
    left_past_caches_ = last_spell_ = std::clamp(2 * last_spell_, kShortestSpell, kLongestSpell);
    suspicion_ /= 2;
  }
}

}  // namespace halyard

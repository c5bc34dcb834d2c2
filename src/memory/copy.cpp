#include "memory/copy.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace halyard {
namespace {

constexpr std::size_t kLine = 64;

constexpr unsigned kCopiesPerTrial = 256;
// The first copies into new memory would time its page faults.
constexpr unsigned kTrialStart = 64;
constexpr unsigned kTrialLength = 16;
constexpr unsigned kOtherWayCopies = 2;

// The reader pays for main memory too, which the writer's time does not show.
constexpr double kLeastGain = 2;
// In nanoseconds per byte. Through a cache that the cores share, a copy costs less than this.
constexpr double kLeastCostBetweenFarCores = 0.15;

// So that trials come as often in large copies.
constexpr std::size_t kStep = std::size_t{64} << 10U;

#ifdef __x86_64__
// The processor's own prefetching follows one stream in each page, so several pages at a time keep
// more lines on their way. It never prefetches past the end, where another core may be reading.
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
#endif

}  // namespace

// glibc would use `rep movsb`. On Skylake and Zen 3 a loop that prefetches beats it, most of all
// into lines that another core holds. On Zen 5 that takes half as long again. VBMI tells the
// generations apart.
[[gnu::noinline]] void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t size) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx512vbmi")) return copy_by_vectors(to, from, size);
#endif
  copy_nearby(to, from, size);
}

// AMD's `rep movsb` is up to 25 times slower if the target lies just past the source's place in its
// page. A large block from malloc lies 16 bytes into one.
void copy_nearby(std::byte* to, const std::byte* from, std::size_t size) {
  const auto lead = reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
  if ((lead - 1) % 4096 < 31) return copy_by_vectors(to, from, size);
  if (size != 0) std::memcpy(to, from, size);
}

void copy_by_vectors(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __x86_64__
  if (size > kLine && __builtin_cpu_supports("avx2")) {
    constexpr std::size_t page = 4096;
    done = -reinterpret_cast<std::uintptr_t>(to) % kLine;
    if (done != 0) std::memcpy(to, from, kLine);
    for (; size - done >= 4 * page; done += 4 * page) copy_lines<4, 256>(to + done, from + done, page);
    const std::size_t lines = (size - done) / kLine * kLine;
    copy_lines<1, 1024>(to + done, from + done, lines);
    done += lines;
  }
#endif
  if (done != size) std::memcpy(to + done, from + done, size - done);
}

// One of Intel's cores has too few buffers for stores that bypass the caches to gain anything.
void copy_into_huge_output(std::byte* to, const std::byte* from, std::size_t size) {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd")) return copy_past_caches(to, from, size);
#endif
  copy_bytes(to, from, size);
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

void HandOver::copy_large(std::byte* to, const std::byte* from, std::size_t size) {
  // A short last step would time only the clock.
  for (; size >= 2 * kStep; size -= kStep)
    copy_step(std::exchange(to, to + kStep), std::exchange(from, from + kStep), kStep);
  copy_step(to, from, size);
}

void HandOver::copy_step(std::byte* to, const std::byte* from, std::size_t size) {
  const auto copy_one_way = [&](bool past) {
    (past ? copy_past_caches : copy_many_bytes)(to, from, size);
  };
  const unsigned attempt = (copies_++ - kTrialStart) % kCopiesPerTrial;
  if (attempt >= kTrialLength) return copy_one_way(past_caches_);

  if (attempt == 0) trial_ = {};
  // First the way in use, and then the other.
  const bool past = past_caches_ == (attempt < kTrialLength - kOtherWayCopies);
  const auto start = std::chrono::steady_clock::now();
  copy_one_way(past);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  const double cost = time.count() / static_cast<double>(size);
  if (past) {
    trial_.past += cost / (past_caches_ ? kTrialLength - kOtherWayCopies : kOtherWayCopies);
  } else {
    trial_.cached = std::min(trial_.cached, cost);
  }
  if (attempt + 1 != kTrialLength) return;
  // The way past the caches looks slow until both cores take it, so what it cost then counts too.
  if (past_caches_) settled_cost_ = trial_.past;
  past_caches_ = trial_.cached > std::max(kLeastCostBetweenFarCores,
                                          kLeastGain * std::min(trial_.past, settled_cost_));
}

}  // namespace halyard

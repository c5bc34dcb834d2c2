#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

namespace bench::calls {

/// Counts latencies to within 0.2%, in memory that does not grow with the number of calls.
class Histogram {
 public:
  void add(std::chrono::nanoseconds latency) {
    ++counts_[std::bit_cast<std::uint32_t>(static_cast<float>(latency.count())) >> kDroppedBits];
  }

  void add(const Histogram& other) {
    std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus{});
  }

  /// The microseconds within which this fraction of the calls ended.
  [[nodiscard]] double quantile(double fraction) const {
    std::vector<std::uint64_t> sums(counts_.size());
    std::partial_sum(counts_.begin(), counts_.end(), sums.begin());
    const auto rank =
        static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(sums.back())));
    const auto bin =
        static_cast<std::uint32_t>(std::ranges::lower_bound(sums, rank) - sums.begin());
    const std::uint32_t middle = ((2 * bin) + 1) << (kDroppedBits - 1);
    return std::bit_cast<float>(middle) / 1e3;
  }

 private:
  // A bin is the exponent of a positive float, and the first eight bits of its mantissa.
  static constexpr unsigned kDroppedBits = 15;

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(1U << (31 - kDroppedBits));
};

}  // namespace bench::calls

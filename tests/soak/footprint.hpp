#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <ostream>

#include "support/process.hpp"

namespace soak {

/// What a process holds.
struct Footprint {
  static Footprint now() {
    ::malloc_trim(0);
    const auto heap = ::mallinfo2();
    return {test::open_descriptors(), test::resident_bytes() >> 10U,
            (heap.uordblks + heap.hblkhd) >> 10U};
  }

  [[nodiscard]] Footprint least(const Footprint& other) const {
    return {std::min(descriptors, other.descriptors), std::min(resident_kib, other.resident_kib),
            std::min(heap_kib, other.heap_kib)};
  }

  friend std::ostream& operator<<(std::ostream& out, const Footprint& footprint) {
    return out << footprint.descriptors << " descriptors, " << (footprint.resident_kib >> 10U)
               << " MiB resident, " << footprint.heap_kib << " KiB of heap";
  }

  std::size_t descriptors = 0;
  std::size_t resident_kib = 0;
  /// What malloc has handed out, whether or not it has been touched.
  std::size_t heap_kib = 0;
};

}  // namespace soak

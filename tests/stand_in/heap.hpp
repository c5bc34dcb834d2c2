#pragma once

#include <map>

#include "stand_in/state.hpp"

namespace stand_in {

enum class Origin : std::uint8_t { allocator, pool, mapping, import };

struct Allocation {
  Kind kind = Kind::pageable;
  Origin origin = Origin::allocator;
  int device = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  /// Where the CPU finds it. Neighbouring mappings are neighbours there too.
  std::byte* bytes = nullptr;
  int file = -1;
  unsigned long long id = 0;
  /// The reservation that a mapping is in.
  CUdeviceptr range_start = start;
  std::size_t range_size = size;
  bool has_synchronous_copies = false;
};

struct Heap {
  std::map<CUdeviceptr, Allocation, std::greater<>> by_start;
  std::size_t used = 0;
  unsigned long long last_id = 0;
};

Heap& heap();

/// Pageable if there is none.
Allocation allocation_at(CUdeviceptr address);

}  // namespace stand_in

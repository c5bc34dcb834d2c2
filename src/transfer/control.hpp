#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "memory/shared_segment.hpp"
#include "transfer/region_store.hpp"

namespace halyard::transfer {

/// The page after a mapped region. It says whether the region is revoked, and who is writing.
struct Control {
  /// Once `closed`, no access starts. Once `abandoned`, what a writer still writes is lost.
  /// `abandoned` is zero, because the page of a freed region reads as zeros.
  enum class Stage : std::uint64_t { abandoned, closed, open };

  /// The size of a region and its control page together.
  static std::size_t range_size(std::size_t region_size) {
    return round_up(region_size, page_size()) + page_size();
  }

  static Control& at_end_of(const Pages& range) {
    return *reinterpret_cast<Control*>(range.get() + range.get_deleter().size - page_size());
  }

  std::atomic<Stage> stage;
  RegionStore::Pipe pipe;
  /// Counts the writers that found no free slot in `writers`.
  alignas(kSharingDistance) std::atomic<std::int32_t> unnamed_writers;
  /// The process id of each write that is under way, so that a dead writer is not waited for.
  std::array<std::atomic<std::int32_t>, 255> writers;
};

}  // namespace halyard::transfer

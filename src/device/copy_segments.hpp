#pragma once

#include <cstddef>

namespace halyard {

/// One of the copies that the kernel in copy_segments.cu makes.
struct Segment {
  void* to;
  const void* from;
  std::size_t size;
};

/// How many neighbouring threads share a segment: a warp.
inline constexpr unsigned kThreadsPerSegment = 32;

}  // namespace halyard

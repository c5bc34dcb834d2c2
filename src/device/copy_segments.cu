#include <cstdint>

#include "device/copy_segments.hpp"

namespace halyard {
namespace {

struct alignas(16) WidestWord {
  std::uint64_t low;
  std::uint64_t high;
};

// False if the segment does not consist of aligned words of this size.
template <class Word>
__device__ bool copy_as(const Segment& segment, unsigned lane) {
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(segment.to) |
                              reinterpret_cast<std::uintptr_t>(segment.from) | segment.size;
  if (bits % sizeof(Word) != 0) return false;
  for (std::size_t i = lane; i < segment.size / sizeof(Word); i += kThreadsPerSegment)
    static_cast<Word*>(segment.to)[i] = static_cast<const Word*>(segment.from)[i];
  return true;
}

}  // namespace
}  // namespace halyard

/// Makes `count` copies. It needs `kThreadsPerSegment` threads for each.
extern "C" __global__ void halyard_copy_segments(const halyard::Segment* segments,
                                                 std::size_t count) {
  using namespace halyard;
  const std::size_t thread = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (thread / kThreadsPerSegment >= count) return;
  const Segment segment = segments[thread / kThreadsPerSegment];
  const unsigned lane = thread % kThreadsPerSegment;
  if (!copy_as<WidestWord>(segment, lane) && !copy_as<std::uint32_t>(segment, lane))
    copy_as<std::uint8_t>(segment, lane);
}

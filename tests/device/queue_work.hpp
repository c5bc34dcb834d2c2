#pragma once

#include "device/gpu.hpp"

// What a program does in its queue around an operation.
namespace test {

inline constexpr std::size_t kPulled = 700'001;

/// Memory that a queue fills before an operation, and copies out after it.
struct Staged {
  explicit Staged(const Data& data)
      : before{buffer_of(MemoryKind::pinned, data)},
        buffer{buffer_of(MemoryKind::device, Data(data.size(), 1))},
        after{buffer_of(MemoryKind::pinned, Data(data.size(), 2))} {}

  void fill(const Queue& queue) { queue.copy(buffer, before); }
  void save(const Queue& queue) { queue.copy(after, buffer); }

  Buffer before;
  Buffer buffer;
  Buffer after;
};

// The test's thread never polls: it waits in CUDA's own call.
inline void wait_as_the_program(const Queue& queue) {
  queue.device().make_current();
  DRIVER(cuStreamSynchronize, queue.native_handle());
}

}  // namespace test

#pragma once

#include <cuda.h>

#include <functional>

#include "support/catch.hpp"
#include "support/job.hpp"

// These tests fail without a device, real or not. Those tagged [stand-in] need the one that is not,
// and those tagged [hosts] network namespaces.
namespace test {

using halyard::Buffer;
using halyard::ConstView;
using halyard::Device;
using halyard::MemoryKind;
using halyard::MutableView;
using halyard::Queue;

void* driver_symbol(const char* name);

/// Calls the driver as a program would by itself. `function` is its full name.
#define DRIVER(function, ...)                                                                      \
  EXPECT(reinterpret_cast<decltype(&(function))>(::test::driver_symbol(#function))(__VA_ARGS__) == \
         CUDA_SUCCESS)

/// How often the stand-in has done something.
long stand_in_count(const char* what);
/// As after a kernel's wild access, all of the process's work fails from now on, or from when the
/// stand-in next counts `after`.
void make_device_fault(const char* after = nullptr);

/// While it is on, the stand-in's events do not happen unless something blocks for them.
void stall_device_copies(bool is_on);

Buffer buffer_of(MemoryKind kind, ConstView bytes);
Data bytes_of(ConstView memory);

/// `mappings` is as PyTorch's expandable segments: blocks of 2 MiB within a far larger reservation.
enum class Allocator : std::uint8_t { plain, pool, mappings };
#define EACH_ALLOCATOR GENERATE(Allocator::plain, Allocator::pool, Allocator::mappings)

/// The program's own, from outside Halyard's pools.
Buffer own_device_memory(std::size_t size, Allocator allocator = Allocator::plain);

inline CUdeviceptr address_of(ConstView memory) {
  return reinterpret_cast<CUdeviceptr>(memory.data());
}

/// Waits up to half a minute for `holds`.
bool comes_true(const std::function<bool()>& holds);

/// Holds up a queue's later work, as a long kernel would. It lets go by itself after half a minute,
/// so that a driver which waits for it fails one test and does not hang the rest.
class Brake {
 public:
  explicit Brake(const Queue& queue);
  Brake(const Brake&) = delete;
  Brake& operator=(const Brake&) = delete;
  ~Brake();

  void release();

 private:
  Queue queue_;
  Buffer word_;
  std::jthread watchdog_;
};

}  // namespace test

#pragma once

#include <halyard/memory/buffer.hpp>
#include <span>
#include <vector>

#include "device/copy_segments.hpp"
#include "memory/cuda/driver.hpp"

struct halyard::detail::QueueAccess {
  static Queue with_priority(Device device, int priority);
};

namespace halyard::cuda {

/// A stream of the highest priority for Halyard's own work, which never waits behind the program's.
/// It comes from a pool, because making one is slow. The destructor waits for all queued work.
class OwnStream {
 public:
  explicit OwnStream(int device);
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream();

  /// For queuing other work than copies. The stream then counts as busy.
  [[nodiscard]] const Queue& queue() {
    busy_ = true;
    return queue_;
  }

  void copy(void* to, const void* from, std::size_t size);
  /// Makes many small copies with one launch. None may have `host` or `shared` memory.
  void copy(std::span<const Segment> segments);
  void zero(void* to, std::size_t size);

  bool is_idle();
  /// Whether work was unfinished at the last check. It does not ask the driver.
  [[nodiscard]] bool was_busy() const { return busy_; }
  void wait();

 private:
  Queue queue_;
  /// The lists that queued launches read.
  std::vector<Buffer> lists_;
  bool busy_ = false;
};

/// Returns `device_failure` if a kernel has faulted on the device. All of the process's work there
/// then fails for good.
error_code fault_of(int device);

}  // namespace halyard::cuda

#pragma once

#include <halyard/memory/view.hpp>

#include "memory/cuda/driver.hpp"

namespace halyard::cuda {

/// A stream for Halyard's own work, from a pool because making one is slow. None of the program's
/// work is ever ahead in it. When it is destroyed, all that it was given is over.
class OwnStream {
 public:
  explicit OwnStream(int device);
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream();

  /// For other work than copies.
  [[nodiscard]] const Queue& queue() {
    busy_ = true;
    return queue_;
  }

  void copy(void* to, const void* from, std::size_t size);
  void zero(void* to, std::size_t size);

  bool is_idle();
  /// Without asking the driver.
  [[nodiscard]] bool was_busy() const { return busy_; }
  void wait();

 private:
  Queue queue_;
  bool busy_ = false;
};

/// After a kernel's fault, all of a process's work on that device fails for good. This is that
/// error.
error_code fault_of(int device);

}  // namespace halyard::cuda

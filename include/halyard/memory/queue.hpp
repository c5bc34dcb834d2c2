#pragma once

#include <array>
#include <cstdint>
#include <halyard/core/export.hpp>
#include <halyard/memory/device.hpp>
#include <halyard/memory/view.hpp>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

// What `cudaStream_t`, `CUstream` and their like point to.
// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st;
struct CUevent_st;
struct CUfunc_st;
// NOLINTEND(readability-identifier-naming)

// Failures in this header throw, with `device_failure` if the driver reports them. Copies of an
// event, a kernel or a queue are handles to the same CUDA object, and any thread may use them.
namespace halyard {

namespace detail {
struct QueueAccess;
}

/// A point in a queue's work. `Worker::async_wait` awaits it.
class HALYARD_API Event {
 public:
  /// Refers to the program's own CUDA event, without taking ownership.
  static Event wrap(CUevent_st* event, Device device = {});

  // No move, so that it is never empty.
  Event(const Event&) = default;
  Event& operator=(const Event&) = default;
  ~Event() = default;

  [[nodiscard]] bool has_happened() const;
  /// Blocks until the event has happened, as `Queue::synchronize` does.
  void synchronize() const;

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] CUevent_st* native_handle() const { return event_.get(); }

 private:
  friend class Queue;

  Event(std::shared_ptr<CUevent_st> event, Device device);

  std::shared_ptr<CUevent_st> event_;
  Device device_;
};

/// A function of a compiled CUDA module, for programs that do not link CUDA's runtime.
class HALYARD_API Kernel {
 public:
  /// `image` is a fatbin, a cubin or PTX text, in which the function is `extern "C"`.
  Kernel(const void* image, const std::string& name, Device device = {});

  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;
  ~Kernel() = default;

  [[nodiscard]] CUfunc_st* native_handle() const { return function_.get(); }

 private:
  std::shared_ptr<CUfunc_st> function_;
};

/// The shape of a kernel's launch.
struct Grid {
  struct Size {
    unsigned x = 1;
    unsigned y = 1;
    unsigned z = 1;
  };

  Size blocks{};
  Size threads{};
  unsigned shared_bytes = 0;
};

/// A CUDA stream: work that a device does in order, while the program goes on.
class HALYARD_API Queue {
 public:
  /// A new stream, which does not wait for CUDA's default one.
  explicit Queue(Device device = {});

  /// Refers to the program's own stream on `device`, without taking ownership. Null means CUDA's
  /// default stream.
  static Queue wrap(CUstream_st* stream, Device device = {});

  Queue(const Queue&) = default;
  Queue& operator=(const Queue&) = default;
  ~Queue() = default;

  /// As `halyard::copy`, but in the queue's order. With `host` or `shared` memory on either side,
  /// CUDA may make the call wait for the queue; with `pinned` memory and a device's it does not.
  void copy(MutableView to, ConstView from) const;

  /// The arguments are copied, and must have exactly the types of the kernel's parameters.
  template <class... Arguments>
    requires(std::is_trivially_copyable_v<Arguments> && ...)
  void launch(const Kernel& kernel, const Grid& grid, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> pointers{static_cast<void*>(&arguments)...};
    launch_with(kernel, grid, pointers.data());
  }

  /// An event that happens when the queue's work so far is done.
  [[nodiscard]] Event record() const;

  /// Makes the queue's later work wait for `event`. The call itself does not block.
  void wait_for(const Event& event) const;

  /// Blocks until the queue's work is done. That stalls a worker on this thread, unless it has
  /// operations in a queue's order. `Worker::wait` always keeps polling.
  void synchronize() const;

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] CUstream_st* native_handle() const { return stream_.get(); }

 private:
  friend detail::QueueAccess;

  Queue(std::shared_ptr<CUstream_st> stream, Device device);

  void launch_with(const Kernel& kernel, const Grid& grid, void** arguments) const;

  std::shared_ptr<CUstream_st> stream_;
  Device device_;
};

/// The `queue` option of an operation: none, or a queue that must last until the operation has
/// started. The operation then runs after the queue's earlier work, and before its later work.
class QueueRef {
 public:
  constexpr QueueRef() = default;
  QueueRef(const Queue& queue) : stream_{queue.native_handle()}, device_{queue.device().id() + 1} {}
  QueueRef(const std::optional<Queue>& queue) : QueueRef{queue ? QueueRef{*queue} : QueueRef{}} {}

  explicit operator bool() const { return device_ != 0; }
  [[nodiscard]] int device_id() const { return static_cast<int>(device_ - 1); }
  [[nodiscard]] CUstream_st* native_handle() const { return stream_; }

 private:
  CUstream_st* stream_ = nullptr;
  std::intptr_t device_ = 0;  // One more than its id.
};

}  // namespace halyard

#pragma once

#include <cstddef>
#include <halyard/core/export.hpp>
#include <halyard/memory/device.hpp>
#include <halyard/memory/view.hpp>
#include <memory>
#include <utility>

namespace halyard {

/// Owns memory of one kind. It converts to a view, and so can be sent from and received into.
/// It must outlive the operations and the queued work that use it.
class HALYARD_API Buffer {
 public:
  Buffer() = default;

  /// Uninitialised, and aligned to 256 bytes. All kinds but `host` come from a pool. Throws
  /// `out_of_memory`, or what `Device{}` throws if the kind needs one.
  Buffer(MemoryKind kind, std::size_t size);
  Buffer(MemoryKind kind, std::size_t size, Device device);

  /// Adopts memory that was allocated elsewhere, and that stays valid as long as `owner` lives.
  Buffer(MutableView memory, std::shared_ptr<void> owner) noexcept
      : memory_{memory}, owner_{std::move(owner)} {}

  Buffer(Buffer&& other) noexcept
      : memory_{std::exchange(other.memory_, {})}, owner_{std::move(other.owner_)} {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(owner_, other.owner_);
    return *this;
  }
  ~Buffer() = default;

  // Only an lvalue gives writable memory, because data received into a temporary would be lost.
  [[nodiscard]] void* data() & { return memory_.data(); }
  [[nodiscard]] const void* data() const& { return memory_.data(); }
  [[nodiscard]] std::size_t size() const { return memory_.size(); }
  [[nodiscard]] bool empty() const { return memory_.empty(); }
  [[nodiscard]] MemoryKind kind() const { return memory_.kind(); }

  [[nodiscard]] MutableView subview(std::size_t offset, std::size_t length = SIZE_MAX) & {
    return memory_.subview(offset, length);
  }
  [[nodiscard]] ConstView subview(std::size_t offset, std::size_t length = SIZE_MAX) const& {
    return memory_.subview(offset, length);
  }

  /// Throws `wrong_memory_kind` for device memory.
  template <class T = std::byte>
  [[nodiscard]] std::span<T> as_span() & {
    return memory_.as_span<T>();
  }
  template <class T = std::byte>
  [[nodiscard]] std::span<const T> as_span() const& {
    return memory_.as_span<const T>();
  }

 private:
  MutableView memory_;
  std::shared_ptr<void> owner_;
};

/// Gives the pools' unused memory back to the system and the driver.
HALYARD_API void trim_pools();

/// The kind of the memory at an address. It is `host` if neither Halyard nor CUDA knows the
/// address.
HALYARD_API MemoryKind detect_kind(const void* address);

namespace detail {
HALYARD_API void require_kind(ConstView memory);
/// Frees a buffer that another library has used, once its device has done all work so far.
HALYARD_API void free_after_device_work(Buffer buffer) noexcept;
}  // namespace detail

/// A view of the program's own memory, such as a tensor's, with its kind detected. It takes only a
/// `void*`, so that `bytes` cannot be mistaken for a count of elements.
template <class Void>
  requires std::is_void_v<Void>
BasicView<Void> wrap(Void* data, std::size_t bytes) {
  return {data, bytes, detect_kind(data)};
}

/// A view of the program's own memory with its kind stated. Throws `wrong_memory_kind` if the
/// memory is of another kind, and `bad_argument` if its allocation is known to end before `bytes`.
/// Pinned, shared and managed memory may also be called `host`.
template <class Void>
  requires std::is_void_v<Void>
BasicView<Void> wrap(Void* data, std::size_t bytes, MemoryKind kind) {
  const BasicView<Void> view{data, bytes, kind};
  detail::require_kind(view);
  return view;
}

/// Copies all of `from` to the start of `to`, between any kinds, and returns when it has landed.
/// It does not wait for any queue. Throws `bad_argument` if `to` is smaller or they overlap.
HALYARD_API void copy(MutableView to, ConstView from);

}  // namespace halyard

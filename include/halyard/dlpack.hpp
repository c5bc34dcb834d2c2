#pragma once

// Tensors of other libraries, by DLPack. This header alone needs DLPack's own, or a library's copy
// of it that was included first.

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <halyard/collective/elements.hpp>
#include <halyard/memory/buffer.hpp>
#include <memory>
#include <utility>
#include <vector>

namespace halyard {
namespace detail {

struct DlpackType {
  Scalar scalar;
  std::uint8_t code;
  std::uint8_t bits;
};

inline constexpr std::uint8_t kDlpackBool = 6;  // Older headers have no name for it.

inline constexpr std::array<DlpackType, 16> kDlpackTypes{{{Scalar::boolean, kDlpackBool, 8},
                                                          {Scalar::int8, kDLInt, 8},
                                                          {Scalar::int16, kDLInt, 16},
                                                          {Scalar::int32, kDLInt, 32},
                                                          {Scalar::int64, kDLInt, 64},
                                                          {Scalar::uint8, kDLUInt, 8},
                                                          {Scalar::uint16, kDLUInt, 16},
                                                          {Scalar::uint32, kDLUInt, 32},
                                                          {Scalar::uint64, kDLUInt, 64},
                                                          {Scalar::float16, kDLFloat, 16},
                                                          {Scalar::bfloat16, kDLBfloat, 16},
                                                          {Scalar::float32, kDLFloat, 32},
                                                          {Scalar::float64, kDLFloat, 64},
                                                          {Scalar::complex64, kDLComplex, 64},
                                                          {Scalar::complex128, kDLComplex, 128},
                                                          {Scalar::byte, kDLUInt, 8}}};

inline void require_of_tensor(bool holds, const char* otherwise) {
  if (!holds) throw system_error{Error::bad_argument, otherwise};
}

inline MemoryKind kind_of(const DLDevice& device) {
  if (device.device_type == kDLCPU) return MemoryKind::host;
  if (device.device_type == kDLCUDAHost) return MemoryKind::pinned;
  if (device.device_type == kDLCUDA) return MemoryKind::device;
  if (device.device_type == kDLCUDAManaged) return MemoryKind::managed;
  throw system_error{Error::wrong_memory_kind, "the tensor is on neither the CPU nor CUDA"};
}

inline DLDevice dlpack_device_of(ConstView memory) {
  if (!needs_device(memory.kind())) return {kDLCPU, 0};
  if (memory.kind() == MemoryKind::pinned) return {kDLCUDAHost, 0};
  if (memory.kind() == MemoryKind::managed) return {kDLCUDAManaged, 0};
  return {kDLCUDA, (memory.empty() ? Device{} : Device::of(memory)).id()};
}

inline std::size_t bytes_of(std::span<const std::int64_t> shape, std::size_t element_size) {
  std::size_t bytes = element_size;
  for (const std::int64_t extent : shape) {
    require_of_tensor(extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes),
                      "the tensor has an impossible shape");
  }
  return bytes;
}

}  // namespace detail

/// A tensor's memory, with its kind and type. Throws `bad_argument` unless it is compact and
/// row-major. A type that Halyard cannot reduce, such as an 8-bit float, is `Scalar::other`.
inline MutableElements elements_of(const DLTensor& tensor) {
  const unsigned bits = unsigned{tensor.dtype.bits} * tensor.dtype.lanes;
  detail::require_of_tensor(bits != 0 && bits % 8 == 0,
                            "the tensor's elements are not whole bytes");
  detail::require_of_tensor(tensor.ndim == 0 || (tensor.ndim > 0 && tensor.shape != nullptr),
                            "the tensor has no shape");
  const std::span<const std::int64_t> shape{tensor.shape, static_cast<std::size_t>(tensor.ndim)};
  const std::size_t bytes = detail::bytes_of(shape, bits / 8);
  std::size_t stride = 1;
  for (std::size_t axis = shape.size(); tensor.strides != nullptr && bytes != 0 && axis-- > 0;) {
    detail::require_of_tensor(shape[axis] == 1 || std::cmp_equal(tensor.strides[axis], stride),
                              "the tensor is not compact and row-major; copy it first");
    stride *= static_cast<std::size_t>(shape[axis]);
  }
  detail::require_of_tensor(tensor.data != nullptr || bytes == 0, "the tensor has no address");

  const auto* const known = std::ranges::find_if(detail::kDlpackTypes, [&](const auto& type) {
    return type.code == tensor.dtype.code && type.bits == bits && tensor.dtype.lanes == 1;
  });
  void* data = bytes == 0 ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  MemoryKind kind = detail::kind_of(tensor.device);
  // DLPack has no device type for shared memory, so it has to be detected.
  if (kind == MemoryKind::host && detect_kind(data) == MemoryKind::shared)
    kind = MemoryKind::shared;
  return {wrap(data, bytes, kind),
          {.size = bits / 8,
           .scalar = known == detail::kDlpackTypes.end() ? Scalar::other : known->scalar}};
}

/// Takes ownership of a `DLManagedTensor` or `DLManagedTensorVersioned`: the buffer calls its
/// deleter. Throws as `elements_of` does, and for a read-only tensor; the caller then still owns
/// it.
template <class Managed>
Buffer from_dlpack(Managed* tensor) {
  detail::require_of_tensor(tensor != nullptr, "the tensor is null");
  if constexpr (requires { tensor->version; }) {
    if (tensor->version.major != 1)
      throw system_error{Error::version_mismatch, "DLPack is not 1.x"};
    detail::require_of_tensor((tensor->flags & 1U) == 0, "the tensor is read-only");
  }
  const MutableView memory = elements_of(tensor->dl_tensor).view();
  return {memory, {tensor, [](Managed* last) {
                     if (last->deleter != nullptr) last->deleter(last);
                   }}};
}

/// Gives a buffer away, to be freed by the tensor's deleter. That does not wait, and the memory is
/// not used again before the device has done all work that was queued by then. `Managed` may also
/// be `DLManagedTensorVersioned`. If this throws, the buffer is unchanged.
template <class Managed = DLManagedTensor>
Managed* to_dlpack(Buffer&& buffer, ElementType type, std::vector<std::int64_t> shape) {
  const auto* const known =
      std::ranges::find(detail::kDlpackTypes, type.scalar, &detail::DlpackType::scalar);
  detail::require_of_tensor(known != detail::kDlpackTypes.end() && type.size * 8 == known->bits,
                            "DLPack has no such type of element");
  detail::require_of_tensor(detail::bytes_of(shape, type.size) == buffer.size(),
                            "the shape does not make up the buffer");

  struct Export {
    Managed managed{};
    Buffer buffer;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
  };
  auto all = std::make_unique<Export>();
  all->strides.assign(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    all->strides[axis - 1] = all->strides[axis] * shape[axis];
  }
  all->shape = std::move(shape);
  all->managed.dl_tensor = {.data = buffer.data(),
                            .device = detail::dlpack_device_of(buffer),
                            .ndim = static_cast<std::int32_t>(all->shape.size()),
                            .dtype = {known->code, known->bits, 1},
                            .shape = all->shape.data(),
                            .strides = all->strides.data(),
                            .byte_offset = 0};
  if constexpr (requires { all->managed.version; }) all->managed.version = {1, 0};
  all->managed.manager_ctx = all.get();
  all->managed.deleter = [](Managed* self) {
    const std::unique_ptr<Export> last{static_cast<Export*>(self->manager_ctx)};
    detail::free_after_device_work(std::move(last->buffer));
  };
  all->buffer = std::move(buffer);
  return &all.release()->managed;
}

/// The same as a tensor of one dimension.
template <class Managed = DLManagedTensor>
Managed* to_dlpack(Buffer&& buffer, ElementType type) {
  const auto count = static_cast<std::int64_t>(buffer.size() / std::max<std::size_t>(type.size, 1));
  return to_dlpack<Managed>(std::move(buffer), type, {count});
}

}  // namespace halyard

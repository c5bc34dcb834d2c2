#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <halyard/core/export.hpp>
#include <halyard/memory/kind.hpp>
#include <memory>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>

namespace halyard {

namespace detail {

[[noreturn]] HALYARD_API void throw_not_for_the_cpu();

/// Anything with an untyped address and a size: Halyard's views and Asio's buffers.
template <class T>
concept UntypedBuffer = requires(const std::remove_cvref_t<T>& buffer) {
  requires std::is_void_v<std::remove_pointer_t<decltype(buffer.data())>>;
  { buffer.size() } -> std::convertible_to<std::size_t>;
};

/// DLPack's description of a tensor, which is easily passed in the tensor's place.
template <class T>
concept TensorDescription = requires { &T::dl_tensor; } || requires {
  &T::dtype;
  &T::strides;
  &T::byte_offset;
};

/// A value whose bytes mean the same in another process, as far as its type shows.
template <class T>
concept PlainData = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !UntypedBuffer<T> &&
                    !std::ranges::borrowed_range<T> && !TensorDescription<T>;

/// Views refuse string literals, whose terminating zero would be sent too. Write "text"sv.
template <class T>
concept StringLiteral = std::is_array_v<std::remove_reference_t<T>> &&
                        std::same_as<std::remove_extent_t<std::remove_reference_t<T>>, const char>;

template <class T>
concept PlainRange = std::ranges::contiguous_range<T> && std::ranges::sized_range<T> &&
                     PlainData<std::ranges::range_value_t<T>> && !StringLiteral<T>;

}  // namespace detail

/// An address, a size in bytes and a memory kind. It owns nothing.
/// Contiguous ranges of plain data and Asio's buffers convert to it as host memory, and a `Buffer`
/// with its kind.
template <class Void>
class BasicView {
  template <class T>
  using Like = std::conditional_t<std::is_const_v<Void>, const T, T>;

 public:
  /// More than any address space holds. Larger sizes are cut to it, and no operation accepts it.
  static constexpr std::size_t impossible_size = (std::size_t{1} << 56U) - 1;

  constexpr BasicView() = default;
  constexpr BasicView(Void* data, std::size_t size, MemoryKind kind = MemoryKind::host)
      : data_{data},
        size_and_kind_{(size < impossible_size ? size : impossible_size) |
                       (static_cast<std::size_t>(kind) << 56U)} {}

  // A writable view refuses a temporary container, because data received into it would be lost.
  template <detail::PlainRange Range>
    requires std::convertible_to<decltype(std::ranges::data(std::declval<Range&>())), Void*> &&
             (std::is_const_v<Void> || std::ranges::borrowed_range<Range>)
  constexpr BasicView(Range&& range)
      : BasicView{std::ranges::data(range),
                  std::ranges::size(range) * sizeof(std::ranges::range_value_t<Range>)} {}

  template <detail::UntypedBuffer Buffer>
    requires(!std::same_as<std::remove_cvref_t<Buffer>, BasicView> &&
             std::convertible_to<decltype(std::declval<Buffer>().data()), Void*>)
  constexpr BasicView(Buffer&& buffer) : BasicView{buffer.data(), buffer.size(), kind_of(buffer)} {}

  [[nodiscard]] constexpr Void* data() const { return data_; }
  [[nodiscard]] constexpr std::size_t size() const { return size_and_kind_ & impossible_size; }
  [[nodiscard]] constexpr bool empty() const { return size() == 0; }
  [[nodiscard]] constexpr MemoryKind kind() const {
    return static_cast<MemoryKind>(size_and_kind_ >> 56U);
  }

  /// `length` bytes from `offset`, cut short where the view ends.
  [[nodiscard]] BasicView subview(std::size_t offset, std::size_t length = SIZE_MAX) const {
    offset = offset < size() ? offset : size();
    const std::size_t rest = size() - offset;
    return {static_cast<Like<std::byte>*>(data_) + offset, length < rest ? length : rest, kind()};
  }

  /// The whole elements that fit. The address must be aligned for `T`.
  /// Throws `wrong_memory_kind` for device memory, as `as_string` does.
  template <class T = std::byte>
  [[nodiscard]] std::span<Like<T>> as_span() const {
    if (!cpu_can_access(kind())) detail::throw_not_for_the_cpu();
    return {static_cast<Like<T>*>(data_), size() / sizeof(T)};
  }

  [[nodiscard]] std::string_view as_string() const { return {as_span<char>().data(), size()}; }

 private:
  template <class Buffer>
  static constexpr MemoryKind kind_of([[maybe_unused]] const Buffer& buffer) {
    if constexpr (requires { MemoryKind{buffer.kind()}; }) return buffer.kind();
    return MemoryKind::host;
  }

  Void* data_ = nullptr;
  std::size_t size_and_kind_ = 0;  // One word, so that a view travels in two registers.
};

using ConstView = BasicView<const void>;
using MutableView = BasicView<void>;

/// The bytes of one object.
template <detail::PlainData T>
constexpr auto view_of(T& object) {
  using View = std::conditional_t<std::is_const_v<T>, ConstView, MutableView>;
  return View{std::addressof(object), sizeof(T)};
}

}  // namespace halyard

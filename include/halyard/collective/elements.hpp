#pragma once

#include <bit>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <halyard/collective/half.hpp>
#include <halyard/memory/view.hpp>
#include <ranges>
#include <type_traits>

namespace halyard {

/// What `minloc` and `maxloc` reduce. Among equal values the lowest index wins.
template <class T>
struct Located {
  T value{};
  int index = 0;

  bool operator==(const Located&) const = default;
};

enum class Scalar : std::uint8_t {
  /// Any other type, which only a user's function can reduce.
  other,
  /// `std::byte`, or memory of no known type. It has no arithmetic.
  byte,
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

struct ElementType {
  std::uint32_t size = 1;
  Scalar scalar = Scalar::byte;
  /// The element is a `Located` scalar.
  bool located = false;

  /// With no padding, the type is copied and compared as one word.
  std::uint16_t unused = 0;

  constexpr bool operator==(const ElementType& other) const {
    return std::bit_cast<std::uint64_t>(*this) == std::bit_cast<std::uint64_t>(other);
  }
};

namespace detail {

template <class T>
consteval Scalar scalar_of() {
  if constexpr (std::same_as<T, bool>) return Scalar::boolean;
  if constexpr (std::same_as<T, std::byte>) return Scalar::byte;
  if constexpr (std::integral<T> && sizeof(T) <= 8) {
    const auto narrowest = static_cast<int>(std::is_signed_v<T> ? Scalar::int8 : Scalar::uint8);
    return static_cast<Scalar>(narrowest + std::countr_zero(sizeof(T)));
  }
  if constexpr (std::same_as<T, Float16>) return Scalar::float16;
  if constexpr (std::same_as<T, BFloat16>) return Scalar::bfloat16;
  if constexpr (std::same_as<T, float>) return Scalar::float32;
  if constexpr (std::same_as<T, double>) return Scalar::float64;
  if constexpr (std::same_as<T, std::complex<float>>) return Scalar::complex64;
  if constexpr (std::same_as<T, std::complex<double>>) return Scalar::complex128;
  return Scalar::other;
}

template <class T>
inline constexpr ElementType element_type{.size = sizeof(T), .scalar = scalar_of<T>()};

template <class T>
inline constexpr ElementType element_type<Located<T>>{
    .size = sizeof(Located<T>), .scalar = scalar_of<T>(), .located = true};

}  // namespace detail

template <detail::PlainData T>
inline constexpr ElementType element_type_of = detail::element_type<std::remove_cv_t<T>>;

/// A view that knows the type of its elements. It owns nothing. Contiguous ranges of plain data and
/// single variables convert to it. Views and buffers convert as bytes; `elements_of` gives them a
/// type.
template <class Void>
class BasicElements {
  using View = BasicView<Void>;

 public:
  constexpr BasicElements() = default;
  constexpr BasicElements(View view, ElementType type) : view_{view}, type_{type} {}

  template <detail::PlainRange Range>
    requires std::convertible_to<Range, View>
  constexpr BasicElements(Range&& range)
      : view_{std::forward<Range>(range)},
        type_{element_type_of<std::ranges::range_value_t<Range>>} {}

  template <detail::UntypedBuffer Buffer>
    requires std::convertible_to<Buffer, View>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it takes no BasicElements
  constexpr BasicElements(Buffer&& buffer) : view_{std::forward<Buffer>(buffer)} {}

  // Only lvalues: a temporary would be destroyed before an asynchronous operation has read it.
  template <class T>
    requires std::is_lvalue_reference_v<T> && (!std::ranges::range<T>) &&
                 (!requires(T elements) { elements.element_type(); }) &&
                 detail::PlainData<std::remove_reference_t<T>> &&
                 std::convertible_to<std::remove_reference_t<T>*, Void*>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it takes no BasicElements
  constexpr BasicElements(T&& variable)
      : view_{view_of(variable)}, type_{element_type_of<std::remove_reference_t<T>>} {}

  template <class Other>
    requires(std::is_const_v<Void> && !std::is_const_v<Other>)
  constexpr BasicElements(const BasicElements<Other>& other)
      : view_{other.view()}, type_{other.element_type()} {}

  [[nodiscard]] constexpr View view() const { return view_; }
  [[nodiscard]] constexpr ElementType element_type() const { return type_; }

 private:
  View view_;
  ElementType type_;
};

using ConstElements = BasicElements<const void>;
using MutableElements = BasicElements<void>;

/// A view or a `Buffer` of any kind, taken as an array of `T`.
template <detail::PlainData T, std::convertible_to<ConstView> Memory>
constexpr auto elements_of(Memory&& memory) {
  using Void = std::conditional_t<std::convertible_to<Memory, MutableView>, void, const void>;
  return BasicElements<Void>{std::forward<Memory>(memory), element_type_of<T>};
}

}  // namespace halyard

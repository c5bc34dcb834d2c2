#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <halyard/collective/elements.hpp>
#include <memory>
#include <utility>

namespace halyard {

/// The built-in reductions. Integers wrap around. `min` and `max` give NaN if any operand is NaN.
enum class Operator : std::uint8_t {
  sum,
  product,
  min,
  max,
  logical_and,
  logical_or,
  logical_xor,
  bit_and,
  bit_or,
  bit_xor,
  minloc,
  maxloc,
};

inline constexpr Operator sum = Operator::sum;
inline constexpr Operator product = Operator::product;
inline constexpr Operator min = Operator::min;
inline constexpr Operator max = Operator::max;
inline constexpr Operator logical_and = Operator::logical_and;
inline constexpr Operator logical_or = Operator::logical_or;
inline constexpr Operator logical_xor = Operator::logical_xor;
inline constexpr Operator bit_and = Operator::bit_and;
inline constexpr Operator bit_or = Operator::bit_or;
inline constexpr Operator bit_xor = Operator::bit_xor;
inline constexpr Operator minloc = Operator::minloc;
inline constexpr Operator maxloc = Operator::maxloc;

enum class Commutative : bool { no, yes };

namespace collective {
class Reducer;
}

namespace detail {

/// Sets `out[i] = left[i] op right[i]`. `out` may be either operand.
using Kernel = void (*)(const void* function, void* out, const void* left, const void* right,
                        std::size_t count);

}  // namespace detail

/// How a collective combines elements: a built-in `Operator`, or a function given to `of`.
class Reduction {
 public:
  Reduction(Operator built_in) : operator_{built_in} {}

  /// `function(left, right)` must be associative. Unless it is commutative, `left` always stands
  /// for lower ranks than `right`. It runs inside the worker, also during blocking calls, and must
  /// not call Halyard.
  template <detail::PlainData T, std::regular_invocable<const T&, const T&> Function>
  static Reduction of(Function function, Commutative commutative = Commutative::no) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    Reduction reduction{Operator{}};
    reduction.commutative_ = commutative == Commutative::yes;
    reduction.type_ = element_type_of<T>;
    reduction.function_ = std::make_shared<const Function>(std::move(function));
    reduction.kernel_ = [](const void* state, void* out, const void* left, const void* right,
                           std::size_t count) {
      const auto& combine = *static_cast<const Function*>(state);
      for (std::size_t i = 0; i < count; ++i) {
        const T result = combine(static_cast<const T*>(left)[i], static_cast<const T*>(right)[i]);
        static_cast<T*>(out)[i] = result;
      }
    };
    return reduction;
  }

 private:
  friend collective::Reducer;

  Operator operator_;
  bool commutative_ = true;
  // Set only for a user-defined function.
  ElementType type_;
  detail::Kernel kernel_ = nullptr;
  std::shared_ptr<const void> function_;
};

}  // namespace halyard

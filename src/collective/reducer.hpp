#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/collective/reduction.hpp>
#include <string>

namespace halyard::collective {

/// A reduction of one element type. The `Reduction` must outlive it.
class Reducer {
 public:
  Reducer() = default;
  Reducer(const Reduction& reduction, ElementType type) : type_{type} {
    if (reduction.kernel_ == nullptr) [[likely]] {
      code_ = static_cast<std::uint8_t>(reduction.operator_);
      kernel_ = built_in_kernel(reduction.operator_, type);
      return;
    }
    code_ = reduction.commutative_ ? kCommutativeFunction : kOrderedFunction;
    function_ = reduction.function_.get();
    if (reduction.type_ == type) kernel_ = reduction.kernel_;
  }

  /// Wraps a user's function that reduces many elements at a time.
  static Reduction reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                                ElementType type, Commutative commutative);

  /// False if the reduction is not defined for the type.
  explicit operator bool() const { return kernel_ != nullptr; }

  /// `out` may be either operand. Throws what a user's function throws.
  void operator()(void* out, const void* left, const void* right, std::size_t bytes) const {
    // A division would take longer than a small reduction.
    const bool is_power_of_two = (type_.size & (type_.size - 1)) == 0;
    kernel_(function_, out, left, right,
            is_power_of_two ? bytes >> __builtin_ctz(type_.size) : bytes / type_.size);
  }

  [[nodiscard]] bool commutative() const { return code_ != kOrderedFunction; }
  [[nodiscard]] std::size_t element_size() const { return type_.size; }
  [[nodiscard]] ElementType element_type() const { return type_; }
  [[nodiscard]] bool is_built_in() const { return code_ < kCommutativeFunction; }

  /// Identifies the reduction in a signature. Users' functions differ only in whether they commute.
  [[nodiscard]] std::uint8_t code() const { return code_; }
  static std::string name_of(std::uint8_t code);

 private:
  static constexpr std::uint8_t kCommutativeFunction = 128;
  static constexpr std::uint8_t kOrderedFunction = 129;

  /// Null if the operator is not defined for the type.
  static detail::Kernel built_in_kernel(Operator op, ElementType type);

  detail::Kernel kernel_ = nullptr;
  const void* function_ = nullptr;
  ElementType type_;
  std::uint8_t code_ = 0;
};

std::string name_of(ElementType type);

}  // namespace halyard::collective

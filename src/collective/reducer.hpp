#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <halyard/collective/reduction.hpp>
#include <string>

namespace halyard::collective {

/// A reduction of one element type. The `Reduction` must outlive it.
class Reducer {
 public:
  Reducer() = default;
  Reducer(const Reduction& reduction, ElementType type);

  /// A user's function that takes many elements at a time.
  static Reduction reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                                ElementType type, Commutative commutative);

  /// False if the reduction is not defined for the type.
  explicit operator bool() const { return kernel_ != nullptr; }

  /// `out` may be either operand. Throws what a user's function throws.
  void operator()(void* out, const void* left, const void* right, std::size_t bytes) const {
    // A division would take longer than a small reduction.
    const int shift = std::countr_zero(type_.size);
    kernel_(function_, out, left, right,
            type_.size >> shift == 1 ? bytes >> shift : bytes / type_.size);
  }

  [[nodiscard]] bool commutative() const { return code_ != kOrderedFunction; }
  [[nodiscard]] std::size_t element_size() const { return type_.size; }
  [[nodiscard]] ElementType element_type() const { return type_; }
  [[nodiscard]] bool is_built_in() const { return code_ < kCommutativeFunction; }

  /// Tells reductions apart between ranks, as far as that is possible.
  [[nodiscard]] std::uint8_t code() const { return code_; }
  static std::string name_of(std::uint8_t code);

 private:
  static constexpr std::uint8_t kCommutativeFunction = 128;
  static constexpr std::uint8_t kOrderedFunction = 129;

  detail::Kernel kernel_ = nullptr;
  const void* function_ = nullptr;
  ElementType type_;
  std::uint8_t code_ = 0;
};

std::string name_of(ElementType type);

}  // namespace halyard::collective

#pragma once

#include <bit>
#include <cstdint>

// Floating-point numbers of 16 bits. Both round to the nearest, and ties to even.
namespace halyard {

/// IEEE 754's binary16.
struct Float16 {
  Float16() = default;

  constexpr explicit Float16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = all & 0x7fff'ffffU;
    // The last digit of 0.5 is worth the smallest subnormal, so this addition does the rounding.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ffU;
    const std::uint32_t normal = (size - (112U << 23U) + 0xfffU + ((size >> 13U) & 1U)) >> 13U;
    const std::uint32_t finite = size < (113U << 23U) ? subnormal : normal;
    const std::uint32_t not_finite = size > 0x7f80'0000U ? 0x7e00U : 0x7c00U;
    bits = static_cast<std::uint16_t>(((all >> 16U) & 0x8000U) |
                                      (size < (143U << 23U) ? finite : not_finite));
  }

  constexpr operator float() const {
    const std::uint32_t size = bits & 0x7fffU;
    const float subnormal = static_cast<float>(static_cast<int>(size)) * 0x1p-24F;
    const std::uint32_t other = (size << 13U) + ((size < 0x7c00U ? 112U : 224U) << 23U);
    return std::bit_cast<float>(((bits & 0x8000U) << 16U) |
                                (size < 0x400U ? std::bit_cast<std::uint32_t>(subnormal) : other));
  }

  std::uint16_t bits = 0;
};

/// The bfloat16 format: the upper 16 bits of a `float`.
struct BFloat16 {
  BFloat16() = default;

  constexpr explicit BFloat16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (all & 0x7fff'ffffU) > 0x7f80'0000U;
    bits = static_cast<std::uint16_t>(
        (is_nan ? all | 0x40'0000U : all + 0x7fffU + ((all >> 16U) & 1U)) >> 16U);
  }

  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

  std::uint16_t bits = 0;
};

}  // namespace halyard

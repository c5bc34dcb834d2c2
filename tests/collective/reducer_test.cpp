#include "collective/reducer.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "support/catch.hpp"

namespace test {
namespace {

using halyard::BFloat16;
using halyard::Float16;
using halyard::Located;
using halyard::collective::Reducer;

// Long enough for the vectorised loop and for its tail, and written over each operand in turn.
template <class T>
T reduce(halyard::Operator op, T left, T right) {
  const halyard::Reduction reduction = op;
  const Reducer reducer{reduction, halyard::element_type_of<T>};
  REQUIRE(reducer);
  constexpr std::size_t count = 131;
  std::array<T, count> first{};
  std::array<T, count> second{};
  std::array<T, count> third{};
  first.fill(left);
  third.fill(left);
  second.fill(right);
  reducer(first.data(), first.data(), second.data(), sizeof first);
  reducer(second.data(), third.data(), second.data(), sizeof first);
  if constexpr (std::has_unique_object_representations_v<T>) {
    REQUIRE(halyard::ConstView{first}.as_string() == halyard::ConstView{second}.as_string());
    REQUIRE(halyard::view_of(first.front()).as_string() ==
            halyard::view_of(first.back()).as_string());
  }
  return first.front();
}

template <class T>
bool can_reduce(halyard::Operator op) {
  return static_cast<bool>(Reducer{op, halyard::element_type_of<T>});
}

template <class T>
void check_located() {
  using Pair = Located<T>;
  const T low{1};
  const T high{2};
  CHECK(reduce(halyard::minloc, Pair{high, 1}, Pair{low, 7}).index == 7);
  CHECK(reduce(halyard::maxloc, Pair{high, 1}, Pair{low, 7}).index == 1);
  CHECK(reduce(halyard::minloc, Pair{low, 7}, Pair{low, 3}).index == 3);
  CHECK(reduce(halyard::maxloc, Pair{low, 3}, Pair{low, 7}).index == 3);
  CHECK((reduce(halyard::maxloc, Pair{low, 3}, Pair{high, 7}).value == high));
}

template <class T>
void check_integer() {
  constexpr T least = std::numeric_limits<T>::min();
  constexpr T most = std::numeric_limits<T>::max();
  CHECK(reduce<T>(halyard::sum, 5, 6) == 11);
  CHECK(reduce<T>(halyard::sum, most, 1) == least);
  CHECK(reduce<T>(halyard::product, 5, 6) == 30);
  CHECK(reduce<T>(halyard::product, most, most) == 1);
  CHECK(reduce<T>(halyard::min, most, least) == least);
  CHECK(reduce<T>(halyard::max, least, most) == most);
  CHECK(reduce<T>(halyard::logical_and, 4, 2) == 1);
  CHECK(reduce<T>(halyard::logical_and, 4, 0) == 0);
  CHECK(reduce<T>(halyard::logical_or, 0, 2) == 1);
  CHECK(reduce<T>(halyard::logical_xor, 4, 2) == 0);
  CHECK(reduce<T>(halyard::bit_and, 6, 3) == 2);
  CHECK(reduce<T>(halyard::bit_or, 6, 3) == 7);
  CHECK(reduce<T>(halyard::bit_xor, 6, 3) == 5);
  check_located<T>();
}

template <class T>
void check_real() {
  const auto of = [](halyard::Operator op, float left, float right) {
    return static_cast<double>(reduce(op, T{left}, T{right}));
  };
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  CHECK(of(halyard::sum, 1.5F, -4) == -2.5);
  CHECK(of(halyard::product, 1.5F, -4) == -6);
  CHECK(of(halyard::min, 1.5F, -4) == -4);
  CHECK(of(halyard::max, 1.5F, -4) == 1.5);
  CHECK((std::isnan(of(halyard::min, nan, 1)) && std::isnan(of(halyard::max, 1, nan))));
  CHECK(!can_reduce<T>(halyard::bit_or));
  check_located<T>();
}

template <class Real>
void check_complex() {
  using T = std::complex<Real>;
  CHECK(reduce(halyard::sum, T{1, 2}, T{3, 4}) == T{4, 6});
  CHECK(reduce(halyard::product, T{1, 2}, T{3, 4}) == T{-5, 10});
  CHECK(!can_reduce<T>(halyard::min));
}

TEST_CASE("Each operator reduces each type that it is defined for") {
  const auto each = []<class... T>(T...) { (check_integer<T>(), ...); };
  each(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{},
       std::uint16_t{}, std::uint32_t{}, std::uint64_t{});
  check_real<Float16>();
  check_real<BFloat16>();
  check_real<float>();
  check_real<double>();
  check_complex<float>();
  check_complex<double>();
  CHECK(reduce(halyard::logical_or, false, true));
  CHECK(!can_reduce<bool>(halyard::sum));
  CHECK(!can_reduce<int>(halyard::minloc));
  CHECK(!can_reduce<Located<int>>(halyard::min));
  CHECK(!can_reduce<std::array<int, 2>>(halyard::sum));
}

// Every value, and the three floats at the middle between it and the next.
template <class Half>
int count_wrong_roundings(std::uint16_t infinity) {
  const auto value_of = [](unsigned bits) {
    return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
  };
  int wrong = 0;
  const auto expect = [&](float value, unsigned bits) {
    wrong += Half{value}.bits == bits && Half{-value}.bits == (bits | 0x8000U) ? 0 : 1;
  };
  for (unsigned bits = 0; bits < infinity; ++bits) {
    const float value = value_of(bits);
    const float step =
        bits + 1 == infinity ? value - value_of(bits - 1) : value_of(bits + 1) - value;
    const float middle = value + (step / 2);
    expect(value, bits);
    expect(std::nextafter(middle, 0.0F), bits);
    expect(middle, bits + (bits % 2));
    expect(std::nextafter(middle, INFINITY), bits + 1);
  }
  expect(INFINITY, infinity);
  return wrong + (std::isnan(static_cast<float>(Half{NAN})) ? 0 : 1);
}

TEST_CASE("Floats of 16 bits round to the nearest and ties to even") {
  CHECK(Float16{1.0F}.bits == 0x3c00);
  CHECK(Float16{65504.0F}.bits == 0x7bff);
  CHECK(Float16{0x1p-24F}.bits == 1);
  CHECK(Float16{1e10F}.bits == 0x7c00);
  CHECK(BFloat16{1.0F}.bits == 0x3f80);
  CHECK(count_wrong_roundings<Float16>(0x7c00) == 0);
  CHECK(count_wrong_roundings<BFloat16>(0x7f80) == 0);
}

}  // namespace
}  // namespace test

#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "mpi/harness.hpp"

namespace test {
namespace {

using Octets = std::vector<unsigned char>;

Octets in_external32(const void* data, int count, MPI_Datatype type) {
  MPI_Aint size = 0;
  MPI_Pack_external_size("external32", count, type, &size);
  Octets bytes(static_cast<std::size_t>(size));
  MPI_Aint position = 0;
  MPI_Pack_external("external32", data, count, type, bytes.data(), size, &position);
  EXPECT(position == size);
  return bytes;
}

template <class T>
T out_of_external32(const Octets& bytes, MPI_Datatype type) {
  T value{};
  MPI_Aint position = 0;
  MPI_Unpack_external("external32", bytes.data(), std::ssize(bytes), &position, &value, 1, type);
  EXPECT(position == std::ssize(bytes));
  return value;
}

template <class T>
void expect_external32(T value, MPI_Datatype type, const Octets& bytes) {
  EXPECT(in_external32(&value, 1, type) == bytes);
  EXPECT(out_of_external32<T>(bytes, type) == value);
}

Octets quad(Octets front) {
  front.resize(16);
  return front;
}

MPI_CASE(external32_is_big_endian_with_fixed_sizes) {
  expect_external32<short>(0x102, MPI_SHORT, {1, 2});
  expect_external32(-2, MPI_INT, {255, 255, 255, 254});
  expect_external32(258L, MPI_LONG, {0, 0, 1, 2});
  expect_external32(1.0, MPI_DOUBLE, {0x3f, 0xf0, 0, 0, 0, 0, 0, 0});
  expect_external32(std::complex{1.0F, -2.0F}, MPI_C_FLOAT_COMPLEX,
                    {0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0});
  MPI_Datatype type = spaced_int();
  EXPECT(in_external32(spaced({1, 2}).data(), 2, type) == Octets{0, 0, 0, 1, 0, 0, 0, 2});
  MPI_Type_free(&type);
}

MPI_CASE_ON_ITS_OWN(external32_of_wide_types) {
  expect_external32(-2L, MPI_LONG, {255, 255, 255, 254});
  expect_external32(L'\x20ac', MPI_WCHAR, {0x20, 0xac});
  expect_external32(-1.5L, MPI_LONG_DOUBLE, quad({0xbf, 0xff, 0x80}));
  using Limits = std::numeric_limits<long double>;
  expect_external32(Limits::infinity(), MPI_LONG_DOUBLE, quad({0x7f, 0xff}));
  for (const long double value : {0.0L, 1.0L / 3, Limits::max(), Limits::denorm_min()}) {
    const std::complex both{value, -value};
    EXPECT(out_of_external32<std::complex<long double>>(
               in_external32(&both, 1, MPI_C_LONG_DOUBLE_COMPLEX), MPI_C_LONG_DOUBLE_COMPLEX) ==
           both);
  }
  Octets least_nan = quad({0x7f, 0xff});
  least_nan.back() = 1;
  EXPECT(std::isnan(out_of_external32<long double>(least_nan, MPI_LONG_DOUBLE)));
  Octets below_two(16, 0xff);
  below_two.front() = 0x3f;
  EXPECT(out_of_external32<long double>(below_two, MPI_LONG_DOUBLE) == 2 - std::ldexp(1.0L, -112));

  const struct {
    long value;
    int index;
  } pair{1, 2};
  EXPECT(in_external32(&pair, 1, MPI_LONG_INT) == Octets{0, 0, 0, 1, 0, 0, 0, 2});

  const ErrorsReturn errors;
  const long wide = 1L << 40;
  std::array<char, 8> room{};
  MPI_Aint at = 0;
  EXPECT_ERROR(MPI_ERR_CONVERSION,
               MPI_Pack_external("external32", &wide, 1, MPI_LONG, room.data(), 8, &at));
  EXPECT_ERROR(MPI_ERR_TRUNCATE,
               MPI_Pack_external("external32", &wide, 1, MPI_INT, room.data(), 3, &at));
  EXPECT_ERROR(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external_size("other", 1, MPI_INT, &at));
  EXPECT(at == 0);
}

MPI_CASE(a_distributed_array_deals_blocks_and_cycles) {
  const std::array sizes{5, 7};
  const std::array<int, 2> distributions{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
  const std::array<int, 2> arguments{MPI_DISTRIBUTE_DFLT_DARG, 2};
  const std::array grid{2, 3};
  const Ints all = counting(35);
  for (const int order : {MPI_ORDER_C, MPI_ORDER_FORTRAN}) {
    for (int owner = 0; owner < 6; ++owner) {
      Ints expected;
      for (const int i : all) {
        const int row = order == MPI_ORDER_C ? i / 7 : i % 5;
        const int column = order == MPI_ORDER_C ? i % 7 : i / 5;
        if ((row / 3 * 3) + (column / 2 % 3) == owner) expected.push_back(i);
      }
      MPI_Datatype type = MPI_DATATYPE_NULL;
      MPI_Type_create_darray(6, owner, 2, sizes.data(), distributions.data(), arguments.data(),
                             grid.data(), order, MPI_INT, &type);
      Ints packed(all.size());
      int position = 0;
      MPI_Pack(all.data(), 1, committed(type), packed.data(), 140, &position, MPI_COMM_SELF);
      packed.resize(static_cast<std::size_t>(position) / sizeof(int));
      MPI_Aint low = -1;
      MPI_Aint extent = 0;
      MPI_Type_get_extent(type, &low, &extent);
      EXPECT(packed == expected && low == 0 && extent == 140);
      MPI_Type_free(&type);
    }
  }
}

#ifdef MPIX_BFLOAT16  // Only MPICH's own header has it.
MPI_CASE_ON_ITS_OWN(short_floats_are_types_of_their_own) {
  // In both formats, this is 2. Twice as much differs.
  constexpr std::uint16_t two = 0x4000;
  for (const auto& [type, four] :
       {std::pair{MPIX_C_FLOAT16, 0x4400}, std::pair{MPIX_BFLOAT16, 0x4080}}) {
    std::uint16_t sum = two;
    MPI_Reduce_local(&two, &sum, 1, type, MPI_SUM);
    MPI_Datatype copy = MPI_DATATYPE_NULL;
    MPI_Datatype original = MPI_DATATYPE_NULL;
    MPI_Type_dup(type, &copy);
    MPI_Type_get_contents(copy, 0, 0, 1, nullptr, nullptr, &original);
    EXPECT(sum == four && original == type);
    MPI_Type_free(&copy);
  }
}

// In the standard ABI, 19 is MPI_DISTRIBUTE_DFLT_DARG.
MPI_CASE_ON_ITS_OWN(a_distributed_array_has_blocks_of_19) {
  const int size = 40;
  const int distribution = MPI_DISTRIBUTE_CYCLIC;
  const int block = 19;
  const int processes = 2;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_darray(processes, 1, 1, &size, &distribution, &block, &processes, MPI_ORDER_C,
                         MPI_BYTE, &type);
  int bytes = 0;
  MPI_Type_size(type, &bytes);
  Ints given(8);
  MPI_Datatype inner = MPI_DATATYPE_NULL;
  MPI_Type_get_contents(type, 8, 0, 1, given.data(), nullptr, &inner);
  EXPECT(bytes == block &&
         given == Ints{processes, 1, 1, size, distribution, block, processes, MPI_ORDER_C});
  MPI_Type_free(&type);
}
#endif

MPI_CASE_ON_ITS_OWN(types_are_found_by_kind_and_by_pair) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Datatype again = MPI_DATATYPE_NULL;
  MPI_Type_create_f90_real(10, MPI_UNDEFINED, &type);
  MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
  double sum = 1.5;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, type, MPI_SUM, MPI_COMM_WORLD);
  EXPECT(type == again && sum == 1.5 * ranks);
  MPI_Type_create_f90_integer(3, &again);
  expect_external32<short>(3, again, {0, 3});
  MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &again);
  EXPECT(again == MPI_DOUBLE_INT);
  MPI_Type_get_value_index(MPI_INT, MPI_DOUBLE, &again);
  EXPECT(again == MPI_DATATYPE_NULL);
  const ErrorsReturn errors;
  EXPECT_ERROR(MPI_ERR_TYPE, MPI_Type_free(&type));
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Type_create_f90_complex(100, 1, &again));
}

}  // namespace
}  // namespace test

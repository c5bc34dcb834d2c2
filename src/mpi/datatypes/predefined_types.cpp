#include <complex>
#include <cstddef>

#include "mpi/datatypes/datatype.hpp"
#include "mpi/datatypes/for_mpich.hpp"

namespace halyard::mpi {

constinit Table<MPI_Datatype, std::shared_ptr<Datatype>> datatypes;

namespace {

constexpr std::uint32_t set_of(auto... operators) {
  return ((1U << static_cast<unsigned>(operators)) | ...);
}

constexpr std::uint32_t kOnlyMoved = 0;
constexpr std::uint32_t kComplex = set_of(sum, product);
constexpr std::uint32_t kReal = kComplex | set_of(min, max);
constexpr std::uint32_t kLogical = set_of(logical_and, logical_or, logical_xor);
constexpr std::uint32_t kBits = set_of(bit_and, bit_or, bit_xor);
constexpr std::uint32_t kInteger = kReal | kLogical | kBits;
constexpr std::uint32_t kPair = set_of(minloc, maxloc);

template <class Value, class Index>
struct Pair {
  Value value;
  Index index;
};

template <class T>
Reduction reduction_of_numbers(Operator op) {
  const auto combine = [op](const T& left, const T& right) {
    if constexpr (std::is_floating_point_v<T>) {
      if (op == min) return right < left || std::isnan(right) ? right : left;
      if (op == max) return right > left || std::isnan(right) ? right : left;
    }
    return op == sum ? left + right : left * right;
  };
  return Reduction::of<T>(combine, Commutative::yes);
}

template <class T>
Reduction reduction_of_pairs(Operator op) {
  const auto combine = [op](const T& left, const T& right) {
    if (left.value == right.value) return right.index < left.index ? right : left;
    return (right.value < left.value) == (op == minloc) ? right : left;
  };
  return Reduction::of<T>(combine, Commutative::yes);
}

void define(MPI_Datatype handle, const char* name, TypeMap layout, const Arithmetic& arithmetic) {
  auto type = std::make_shared<Datatype>(std::move(layout), Recipe{});
  type->name = name;
  type->is_committed = true;
  type->predefined = handle;
  type->arithmetic = &arithmetic;
  if (type->is_contiguous(2)) type->plain_size = static_cast<std::uint8_t>(type->size);
  datatypes.define(handle, std::move(type));
}

template <class T, std::uint32_t operators>
void define_basic(MPI_Datatype handle, const char* name) {
  static constexpr Arithmetic arithmetic = [] {
    Arithmetic found{operators, element_type_of<T>};
    if constexpr (operators != kOnlyMoved && element_type_of<T>.scalar == Scalar::other)
      found.reduction_for = reduction_of_numbers<T>;
    return found;
  }();
  define(handle, name, TypeMap::basic(sizeof(T), alignof(T)), arithmetic);
}

template <class Value, class Index>
void define_pair(MPI_Datatype handle, const char* name, MPI_Datatype value, MPI_Datatype index) {
  using Both = Pair<Value, Index>;
  static constexpr Arithmetic arithmetic =
      std::is_same_v<Index, int> && sizeof(Value) <= sizeof(double)
          ? Arithmetic{kPair, element_type_of<Located<Value>>}
          : Arithmetic{kPair, element_type_of<Both>, reduction_of_pairs<Both>};
  TypeMap layout;
  layout.append({.type = datatypes[value]});
  layout.append({.offset = offsetof(Both, index), .type = datatypes[index]});
  layout.pad();
  define(handle, name, std::move(layout), arithmetic);
}

template <std::size_t size, std::size_t alignment>
struct alignas(alignment) Opaque {
  std::array<std::byte, size> bytes;
};

#define HALYARD_BASIC(name, operators, ...) define_basic<__VA_ARGS__, operators>(name, #name)
#define HALYARD_PAIR(name, Value, Index, ...) define_pair<Value, Index>(name, #name, __VA_ARGS__)

[[gnu::constructor]] void define_types_of_c() {
  HALYARD_BASIC(MPI_BYTE, kBits, std::byte);
  HALYARD_BASIC(MPI_PACKED, kOnlyMoved, std::byte);
  // The standard has no arithmetic for characters, but programs rely on it.
  HALYARD_BASIC(MPI_CHAR, kInteger, char);
  HALYARD_BASIC(MPI_WCHAR, kOnlyMoved, wchar_t);
  HALYARD_BASIC(MPI_SIGNED_CHAR, kInteger, signed char);
  HALYARD_BASIC(MPI_UNSIGNED_CHAR, kInteger, unsigned char);
  HALYARD_BASIC(MPI_SHORT, kInteger, short);
  HALYARD_BASIC(MPI_UNSIGNED_SHORT, kInteger, unsigned short);
  HALYARD_BASIC(MPI_INT, kInteger, int);
  HALYARD_BASIC(MPI_UNSIGNED, kInteger, unsigned);
  HALYARD_BASIC(MPI_LONG, kInteger, long);
  HALYARD_BASIC(MPI_UNSIGNED_LONG, kInteger, unsigned long);
  HALYARD_BASIC(MPI_LONG_LONG_INT, kInteger, long long);
  HALYARD_BASIC(MPI_UNSIGNED_LONG_LONG, kInteger, unsigned long long);
  HALYARD_BASIC(MPI_INT8_T, kInteger, std::int8_t);
  HALYARD_BASIC(MPI_UINT8_T, kInteger, std::uint8_t);
  HALYARD_BASIC(MPI_INT16_T, kInteger, std::int16_t);
  HALYARD_BASIC(MPI_UINT16_T, kInteger, std::uint16_t);
  HALYARD_BASIC(MPI_INT32_T, kInteger, std::int32_t);
  HALYARD_BASIC(MPI_UINT32_T, kInteger, std::uint32_t);
  HALYARD_BASIC(MPI_INT64_T, kInteger, std::int64_t);
  HALYARD_BASIC(MPI_UINT64_T, kInteger, std::uint64_t);
  HALYARD_BASIC(MPI_AINT, kInteger, MPI_Aint);
  HALYARD_BASIC(MPI_COUNT, kInteger, MPI_Count);
  HALYARD_BASIC(MPI_OFFSET, kInteger, MPI_Offset);
  HALYARD_BASIC(MPI_C_BOOL, kLogical, bool);
  HALYARD_BASIC(MPI_CXX_BOOL, kLogical, bool);
  HALYARD_BASIC(MPI_FLOAT, kReal, float);
  HALYARD_BASIC(MPI_DOUBLE, kReal, double);
  HALYARD_BASIC(MPI_LONG_DOUBLE, kReal, long double);
  HALYARD_BASIC(MPI_C_COMPLEX, kComplex, std::complex<float>);
  HALYARD_BASIC(MPI_CXX_FLOAT_COMPLEX, kComplex, std::complex<float>);
  HALYARD_BASIC(MPI_C_DOUBLE_COMPLEX, kComplex, std::complex<double>);
  HALYARD_BASIC(MPI_CXX_DOUBLE_COMPLEX, kComplex, std::complex<double>);
  HALYARD_BASIC(MPI_C_LONG_DOUBLE_COMPLEX, kComplex, std::complex<long double>);
  HALYARD_BASIC(MPI_CXX_LONG_DOUBLE_COMPLEX, kComplex, std::complex<long double>);
  HALYARD_PAIR(MPI_SHORT_INT, short, int, MPI_SHORT, MPI_INT);
  HALYARD_PAIR(MPI_2INT, int, int, MPI_INT, MPI_INT);
  HALYARD_PAIR(MPI_LONG_INT, long, int, MPI_LONG, MPI_INT);
  HALYARD_PAIR(MPI_FLOAT_INT, float, int, MPI_FLOAT, MPI_INT);
  HALYARD_PAIR(MPI_DOUBLE_INT, double, int, MPI_DOUBLE, MPI_INT);
  HALYARD_PAIR(MPI_LONG_DOUBLE_INT, long double, int, MPI_LONG_DOUBLE, MPI_INT);
}

[[gnu::constructor]] void define_types_of_mpich() {
  define_basic<Float16, kReal>(reinterpret_cast<MPI_Datatype>(kFloat16Handle), "MPIX_C_FLOAT16");
  define_basic<BFloat16, kReal>(reinterpret_cast<MPI_Datatype>(kBFloat16Handle), "MPIX_BFLOAT16");
}

// With gfortran's default kinds.
[[gnu::constructor]] void define_types_of_fortran() {
  HALYARD_BASIC(MPI_CHARACTER, kOnlyMoved, char);
  HALYARD_BASIC(MPI_LOGICAL, kLogical, std::int32_t);
  HALYARD_BASIC(MPI_LOGICAL1, kLogical, std::int8_t);
  HALYARD_BASIC(MPI_LOGICAL2, kLogical, std::int16_t);
  HALYARD_BASIC(MPI_LOGICAL4, kLogical, std::int32_t);
  HALYARD_BASIC(MPI_LOGICAL8, kLogical, std::int64_t);
  HALYARD_BASIC(MPI_LOGICAL16, kOnlyMoved, Opaque<16, 16>);
  HALYARD_BASIC(MPI_INTEGER, kInteger, std::int32_t);
  HALYARD_BASIC(MPI_INTEGER1, kInteger, std::int8_t);
  HALYARD_BASIC(MPI_INTEGER2, kInteger, std::int16_t);
  HALYARD_BASIC(MPI_INTEGER4, kInteger, std::int32_t);
  HALYARD_BASIC(MPI_INTEGER8, kInteger, std::int64_t);
  HALYARD_BASIC(MPI_INTEGER16, kOnlyMoved, Opaque<16, 16>);
  HALYARD_BASIC(MPI_REAL, kReal, float);
  HALYARD_BASIC(MPI_DOUBLE_PRECISION, kReal, double);
  HALYARD_BASIC(MPI_REAL2, kReal, Float16);
  HALYARD_BASIC(MPI_REAL4, kReal, float);
  HALYARD_BASIC(MPI_REAL8, kReal, double);
  HALYARD_BASIC(MPI_REAL16, kOnlyMoved, Opaque<16, 16>);
  HALYARD_BASIC(MPI_COMPLEX, kComplex, std::complex<float>);
  HALYARD_BASIC(MPI_DOUBLE_COMPLEX, kComplex, std::complex<double>);
  HALYARD_BASIC(MPI_COMPLEX4, kOnlyMoved, Opaque<4, 2>);
  HALYARD_BASIC(MPI_COMPLEX8, kComplex, std::complex<float>);
  HALYARD_BASIC(MPI_COMPLEX16, kComplex, std::complex<double>);
  HALYARD_BASIC(MPI_COMPLEX32, kOnlyMoved, Opaque<32, 16>);
  HALYARD_PAIR(MPI_2INTEGER, int, int, MPI_INTEGER, MPI_INTEGER);
  HALYARD_PAIR(MPI_2REAL, float, float, MPI_REAL, MPI_REAL);
  HALYARD_PAIR(MPI_2DOUBLE_PRECISION, double, double, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION);
}

}  // namespace
}  // namespace halyard::mpi

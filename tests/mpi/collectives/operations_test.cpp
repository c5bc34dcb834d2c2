#include <array>
#include <complex>

#include "mpi/harness.hpp"

namespace test {
namespace {

/// Of two values, locally and between ranks.
template <class T>
bool gives(MPI_Datatype type, MPI_Op op, T left, T right, T expected) {
  std::array<T, 2> result{right, right};
  MPI_Reduce_local(std::array{left, left}.data(), result.data(), 2, type, op);
  if (result != std::array{expected, expected}) return false;
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &pair);
  result.fill(rank % 2 == 0 ? left : right);
  MPI_Allreduce(MPI_IN_PLACE, result.data(), 2, type, op, pair);
  MPI_Comm_free(&pair);
  return (rank % 2 == 0 && rank + 1 == ranks) || result == std::array{expected, expected};
}

template <class Value, class Index = int>
struct Pair {
  Value value;
  Index index;

  bool operator==(const Pair&) const = default;
};

MPI_CASE(predefined_operations_apply_to_their_types) {
  EXPECT(gives<signed char>(MPI_SIGNED_CHAR, MPI_MIN, -3, 2, -3));
  EXPECT(gives<unsigned short>(MPI_UNSIGNED_SHORT, MPI_MAX, 60'000, 2, 60'000));
  EXPECT(gives<long>(MPI_LONG, MPI_PROD, 1L << 40, -3, -(3L << 40)));
  EXPECT(gives<int>(MPI_INT, MPI_LXOR, 5, 9, 0) && gives<int>(MPI_INT, MPI_LAND, 4, 2, 1));
  EXPECT(gives<bool>(MPI_CXX_BOOL, MPI_LOR, false, true, true));
  EXPECT(gives<unsigned char>(MPI_BYTE, MPI_BXOR, 6, 3, 5) &&
         gives<unsigned>(MPI_UINT32_T, MPI_BAND, 6, 3, 2));
  EXPECT(gives<MPI_Aint>(MPI_AINT, MPI_BOR, 6, 3, 7) &&
         gives<float>(MPI_FLOAT, MPI_SUM, 1.5, 2, 3.5));
  EXPECT(gives<long double>(MPI_LONG_DOUBLE, MPI_SUM, 1, 0x1p-60L, 1 + 0x1p-60L));
  EXPECT(gives<long double>(MPI_LONG_DOUBLE, MPI_MAX, 1, 2, 2));
  EXPECT(gives<std::complex<double>>(MPI_C_DOUBLE_COMPLEX, MPI_PROD, {1, 2}, {3, 4}, {-5, 10}));
  EXPECT(
      gives<std::complex<long double>>(MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, {1, 2}, {3, 4}, {4, 6}));
  EXPECT(gives<Pair<double>>(MPI_DOUBLE_INT, MPI_MINLOC, {2, 7}, {1, 9}, {1, 9}));
  EXPECT(gives<Pair<short>>(MPI_SHORT_INT, MPI_MAXLOC, {2, 7}, {2, 3}, {2, 3}));
  EXPECT(gives<Pair<int>>(MPI_2INT, MPI_MAXLOC, {5, 7}, {2, 3}, {5, 7}));
  EXPECT(gives<Pair<long double>>(MPI_LONG_DOUBLE_INT, MPI_MINLOC, {2, 7}, {3, 1}, {2, 7}));
}

// Each int is a string of decimal digits, and the left one's go first.
void concatenate(void* in, void* in_and_out, MPI_Count* count, MPI_Datatype* type) {
  MPI_Count size = 0;
  MPI_Type_size_c(*type, &size);
  for (MPI_Count i = 0; i < *count * size / 4; ++i) {
    int& right = static_cast<int*>(in_and_out)[i];
    int left = static_cast<int*>(in)[i];
    for (int rest = right; rest != 0; rest /= 10) left *= 10;
    right += left;
  }
}

MPI_CASE(an_operation_that_does_not_commute_keeps_the_order_of_the_ranks) {
  int expected = 0;
  for (int digit = 1; digit <= ranks; ++digit) expected = (10 * expected) + digit;
  for (const auto& [length, count] : {std::pair{1, 1}, {3, 50'000}, {200'000, 2}}) {
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create_c(concatenate, 0, &op);
    int commutes = 1;
    MPI_Op_commutative(op, &commutes);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(length, MPI_INT, &type);
    Ints data(static_cast<std::size_t>(length) * count, rank + 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, data.data(), count, committed(type), op, MPI_COMM_WORLD, &request);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(data == Ints(data.size(), expected) && commutes == 0 && op == MPI_OP_NULL);
  }
}

}  // namespace
}  // namespace test

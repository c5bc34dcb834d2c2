#pragma once

#include <limits>

// Our values for what MPICH's ABI can say of datatypes, but the standard one cannot.
namespace halyard::mpi {

/// Asks MPI_Type_create_darray for blocks of 19 elements. In the standard ABI that number is
/// MPI_DISTRIBUTE_DFLT_DARG.
inline constexpr int kBlocksOf19 = std::numeric_limits<int>::min() + 19;

// The handles of MPIX_C_FLOAT16 and MPIX_BFLOAT16, which the standard has not given out.
inline constexpr int kFloat16Handle = 0x24a;
inline constexpr int kBFloat16Handle = 0x24c;

}  // namespace halyard::mpi

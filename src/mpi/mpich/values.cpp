#include "mpi/mpich/values.hpp"

#include <cstdio>
#include <cstdlib>
#include <tuple>

namespace halyard::mpi::mpich {

constinit std::array<int, 2> weight_marks{};

void* allocate(std::size_t bytes) {
  if (void* memory = std::malloc(bytes)) return memory;
  std::ignore = std::fprintf(stderr, "halyard: no memory for %zu bytes of MPI arguments\n", bytes);
  std::abort();
}

int Code::failure_in(int code) {
  if (code >= kLastCode.theirs) return code - kLastCode.theirs + kLastCode.ours;
  return code >= kLastCode.ours ? kMeaningless : Number<kErrors>::in(code);
}

int Code::failure_out(int code) {
  const bool is_added = code >= kLastCode.ours && code <= kLastCode.theirs;
  return is_added ? code - kLastCode.ours + kLastCode.theirs : Number<kErrors>::out(code);
}

}  // namespace halyard::mpi::mpich

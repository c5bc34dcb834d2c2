#include "mpi/mpich/values.hpp"

#include <cstdio>
#include <cstdlib>
#include <tuple>

namespace halyard::mpi::mpich {

constinit std::array<int, 2> weight_marks{};

void* allocate(std::size_t count, std::size_t size) {
  if (void* memory = std::calloc(count, size)) return memory;
  std::ignore = std::fprintf(stderr, "halyard: no memory to convert %zu MPI arguments\n", count);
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

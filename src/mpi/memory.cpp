#include <bit>
#include <cstdlib>
#include <halyard/memory/buffer.hpp>
#include <map>
#include <mutex>

#include "mpi/arguments.hpp"
#include "mpi/entry.hpp"
#include "mpi/info.hpp"

namespace halyard::mpi {
namespace {

struct Allocations {
  std::mutex mutex;
  std::map<void*, Buffer> by_address;
};

Allocations& allocations() {
  static Allocations& only = *new Allocations;
  return only;
}

void Alloc_mem(MPI_Aint size, MPI_Info info, void* base) {
  const auto wanted = static_cast<std::size_t>(checked_count(size, "the size", MPI_ERR_SIZE));
  const std::string hint = hint_in(info, "mpi_minimum_memory_alignment").value_or("1");
  const auto alignment = static_cast<std::size_t>(number_in(hint).value_or(0));
  if (!std::has_single_bit(alignment) || alignment > INT32_MAX)
    fail(MPI_ERR_INFO_VALUE, "the alignment '", hint, "' is not a power of two below 2 GiB");
  constexpr std::size_t given_anyway = 256;
  Buffer buffer{MemoryKind::shared,
                std::max<std::size_t>(wanted, 1) + (alignment > given_anyway ? alignment : 0)};
  void* start = buffer.data();
  std::size_t room = buffer.size();
  put_address(base, std::align(alignment, wanted, start, room));
  const std::scoped_lock lock{allocations().mutex};
  allocations().by_address.emplace(start, std::move(buffer));
}

void Free_mem(void* base) {
  const std::scoped_lock lock{allocations().mutex};
  if (allocations().by_address.erase(base) == 0 && base != nullptr)
    fail(MPI_ERR_BASE, base, " is not from MPI_Alloc_mem, or was freed");
}

void Get_address(const void* location, MPI_Aint* address) {
  at(address) = reinterpret_cast<MPI_Aint>(location);
}

MPI_Aint Aint_add(MPI_Aint base, MPI_Aint displacement) { return base + displacement; }
MPI_Aint Aint_diff(MPI_Aint one, MPI_Aint other) { return one - other; }

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_MEMORY)

// What Fortran bindings and the library tell each other about the compiler. Halyard's Fortran
// datatypes are fixed, so it accepts only a compiler that agrees with them.

#include <atomic>
#include <bit>

#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/entry.hpp"
#include "mpi/info.hpp"

namespace halyard::mpi {
namespace {

constinit std::atomic<bool> has_fortran_info = false;
constinit std::atomic<bool> has_fortran_booleans = false;

Hints fortran_sizes() {
  const auto size_of = [](MPI_Datatype type) { return std::to_string(datatypes[type]->size); };
  return {{"mpi_logical_size", size_of(MPI_LOGICAL)},
          {"mpi_integer_size", size_of(MPI_INTEGER)},
          {"mpi_real_size", size_of(MPI_REAL)},
          {"mpi_double_precision_size", size_of(MPI_DOUBLE_PRECISION)}};
}

/// The bytes of a LOGICAL of that size.
std::string fortran_logical(int size, bool value) {
  if (size < 1 || size > 16 || !std::has_single_bit(static_cast<unsigned>(size)))
    fail(MPI_ERR_ARG, "no LOGICAL has ", size, " bytes");
  std::string bytes(static_cast<std::size_t>(size), '\0');
  if (value) (std::endian::native == std::endian::little ? bytes.front() : bytes.back()) = 1;
  return bytes;
}

void Abi_get_fortran_info(MPI_Info* info) {
  Hints hints = fortran_sizes();
  for (const char* type :
       {"logical1", "logical2", "logical4", "logical8", "logical16", "integer1", "integer2",
        "integer4", "integer8", "integer16", "real2", "real4", "real8", "real16", "complex4",
        "complex8", "complex16", "complex32", "double_complex"})
    hints.emplace_back(concat("mpi_", type, "_supported"), "true");
  at(info) = make_info(std::move(hints));
}

void Abi_set_fortran_info(MPI_Info info) {
  for (const auto& [key, size] : fortran_sizes()) {
    if (const std::string given = hint_in(info, key).value_or(size); given != size)
      fail(MPI_ERR_ABI, key, " is ", given, ", but Halyard's datatype has ", size, " bytes");
  }
  if (has_fortran_info.exchange(true)) fail(MPI_ERR_ABI, "the Fortran types have been set before");
}

void Abi_get_fortran_booleans(int size, void* truth, void* falsehood, int* is_set) {
  for (const bool value : {true, false}) {
    const std::string bytes = fortran_logical(size, value);
    bytes.copy(&at(static_cast<char*>(value ? truth : falsehood)), bytes.size());
  }
  put_flag(is_set, true);
}

void Abi_set_fortran_booleans(int size, void* truth, void* falsehood) {
  for (const bool value : {true, false}) {
    const std::string bytes = fortran_logical(size, value);
    if (bytes != std::string_view{&at(static_cast<char*>(value ? truth : falsehood)), bytes.size()})
      fail(MPI_ERR_ABI, "Halyard's reductions need 1 for .TRUE. and 0 for .FALSE.");
  }
  if (has_fortran_booleans.exchange(true)) fail(MPI_ERR_ABI, "the booleans have been set before");
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_FORTRAN)

#include <list>
#include <mutex>

#include "mpi/datatypes/external32.hpp"
#include "mpi/entry.hpp"
#include "mpi/files/representation.hpp"

namespace halyard::mpi {
namespace {

Representation external32_named(const char* name) {
  using Bytes = std::span<std::byte>;
  return {.name = name,
          .size_of = external32_size_of,
          .read = [](const Data& data, MPI_Datatype, const Datatype&, MPI_Count,
                     Bytes bytes) { from_external32(bytes, data); },
          .write = [](const Data& data, MPI_Datatype, const Datatype&, MPI_Count,
                      Bytes bytes) { to_external32(data, bytes); }};
}

struct Representations {
  [[nodiscard]] const Representation* find(std::string_view name) const {
    const auto found = std::ranges::find(all, name, &Representation::name);
    return found == all.end() ? nullptr : &*found;
  }

  std::mutex mutex;
  // Fortran programs use the capitals.
  std::list<Representation> all{{.name = "native"},
                                {.name = "NATIVE"},
                                {.name = "internal"},
                                {.name = "INTERNAL"},
                                external32_named("external32"),
                                external32_named("EXTERNAL32")};
};

Representations& representations() {
  static Representations& only = *new Representations;
  return only;
}

template <class Count>
Representation::Convert user_conversion(int (*function)(void*, MPI_Datatype, Count, void*,
                                                        MPI_Offset, void*),
                                        void* state) {
  if (function == nullptr) return nullptr;
  return [=](const Data& data, MPI_Datatype handle, const Datatype& stored, MPI_Count elements,
             std::span<std::byte> bytes) {
    for (MPI_Count done = 0; done < elements;) {
      const MPI_Count count =
          std::min<MPI_Count>(elements - done, std::numeric_limits<Count>::max());
      const int code =
          function(reinterpret_cast<void*>(data.address), handle, static_cast<Count>(count),
                   &bytes[stored.bytes_of(done)], done, state);
      if (code != MPI_SUCCESS) fail(MPI_ERR_CONVERSION, "the conversion function returned ", code);
      done += count;
    }
  };
}

void Register_datarep(const char* name, auto* read, auto* write,
                      MPI_Datarep_extent_function* extent_of, void* state) try {
  const std::string_view text = &at(name);
  if (text.empty() || text.size() >= MPI_MAX_DATAREP_STRING)
    fail(MPI_ERR_ARG, "the name has ", text.size(), " characters");
  if (extent_of == nullptr) fail(MPI_ERR_ARG, "the function for extents is null");
  const auto size_of = [=](const Datatype& basic) -> MPI_Count {
    MPI_Aint extent = 0;
    const int code = extent_of(basic.predefined, &extent, state);
    if (code != MPI_SUCCESS) fail(MPI_ERR_CONVERSION, "the function for extents returned ", code);
    if (extent <= 0) {
      fail(extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION, "the extent of ",
           basic.name, " in the file is ", extent);
    }
    return extent;
  };
  const std::scoped_lock lock{representations().mutex};
  if (representations().find(text) != nullptr)
    fail(MPI_ERR_DUP_DATAREP, "there is a representation ", text, " already");
  representations().all.push_back(
      {name, size_of, user_conversion(read, state), user_conversion(write, state)});
} catch (Fault& fault) {
  fault.culprit = Culprit{.file = MPI_FILE_NULL};
  throw;
}

}  // namespace

const Representation& representation_named(const char* name) {
  const std::scoped_lock lock{representations().mutex};
  const Representation* found = representations().find(&at(name));
  if (found == nullptr) fail(MPI_ERR_UNSUPPORTED_DATAREP, "there is no representation ", name);
  return *found;
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_REPRESENTATIONS)

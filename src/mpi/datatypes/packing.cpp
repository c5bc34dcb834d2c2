#include "mpi/communicators/communicator.hpp"
#include "mpi/datatypes/external32.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/data.hpp"

namespace halyard::mpi {
namespace {

/// Takes the next `length` bytes of a packed buffer.
template <class Count>
MutableView advance_in(const void* buffer, MPI_Count size, Count* position, MPI_Count length) {
  const Data all = Data::of(buffer, size, MPI_PACKED);
  const MPI_Count start = checked_count(at(position), "the position", MPI_ERR_ARG);
  if (length > size - start) {
    fail(MPI_ERR_TRUNCATE, length, " bytes at position ", start, " do not lie within the ", size,
         " of the packed buffer");
  }
  *position = static_cast<Count>(start + length);
  return view_at(all.address + start, length);
}

void Pack(const void* buffer, MPI_Count count, MPI_Datatype type, void* packed, MPI_Count size,
          auto* position, MPI_Comm comm) {
  comm_of(comm);
  const Data data = Data::of(buffer, count, type);
  data.pack(advance_in(packed, size, position, data.size()));
}

void Unpack(const void* packed, MPI_Count size, auto* position, void* buffer, MPI_Count count,
            MPI_Datatype type, MPI_Comm comm) {
  comm_of(comm);
  const Data data = Data::of(buffer, count, type);
  data.unpack(advance_in(packed, size, position, data.size()));
}

void Pack_size(MPI_Count count, MPI_Datatype type, MPI_Comm comm, auto* size) {
  comm_of(comm);
  put_count(size, times(checked_count(count), datatypes[type]->size));
}

MPI_Count external_size(const char* representation, MPI_Count count, const Datatype& type) {
  if (std::string_view{&at(representation)} != "external32")
    fail(MPI_ERR_UNSUPPORTED_DATAREP, "the representation is ", representation, ", not external32");
  return times(checked_count(count), as_stored(type, external32_size_of)->size);
}

// Both convert in host memory, because the packed buffer may be a device's.

void Pack_external(const char* representation, const void* buffer, MPI_Count count,
                   MPI_Datatype type, void* packed, MPI_Count size, MPI_Count* position) {
  const Data data = Data::of(buffer, count, type);
  MPI_Count end = at(position);
  const MutableView target =
      advance_in(packed, size, &end, external_size(representation, count, *data.type));
  Buffer converted{MemoryKind::host, target.size()};
  to_external32(data, converted.as_span());
  copy(target, converted);
  *position = end;
}

void Unpack_external(const char* representation, const void* packed, MPI_Count size,
                     MPI_Count* position, void* buffer, MPI_Count count, MPI_Datatype type) {
  const Data data = Data::of(buffer, count, type);
  const ConstView source =
      advance_in(packed, size, position, external_size(representation, count, *data.type));
  Buffer on_host{MemoryKind::host, source.size()};
  copy(on_host, source);
  from_external32(on_host.as_span(), data);
}

void Pack_external_size(const char* representation, MPI_Count count, MPI_Datatype type,
                        MPI_Count* size) {
  at(size) = external_size(representation, count, *datatypes[type]);
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_PACKING)

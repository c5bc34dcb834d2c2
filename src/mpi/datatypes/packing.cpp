#include "mpi/communicators/communicator.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/data.hpp"

namespace halyard::mpi {
namespace {

/// Takes the next bytes of a packed buffer for `data`.
template <class Count>
MutableView advance_in(const void* buffer, MPI_Count size, Count* position, const Data& data) {
  const Data all = Data::of(buffer, size, MPI_PACKED);
  const MPI_Count start = checked_count(at(position), "the position", MPI_ERR_ARG);
  if (data.size() > size - start) {
    fail(MPI_ERR_TRUNCATE, data.size(), " bytes at position ", start, " do not lie within the ",
         size, " of the packed buffer");
  }
  *position = static_cast<Count>(start + data.size());
  return view_at(all.address + start, data.size());
}

void Pack(const void* buffer, MPI_Count count, MPI_Datatype type, void* packed, MPI_Count size,
          auto* position, MPI_Comm comm) {
  comm_of(comm);
  const Data data = Data::of(buffer, count, type);
  data.pack(advance_in(packed, size, position, data));
}

void Unpack(const void* packed, MPI_Count size, auto* position, void* buffer, MPI_Count count,
            MPI_Datatype type, MPI_Comm comm) {
  comm_of(comm);
  const Data data = Data::of(buffer, count, type);
  data.unpack(advance_in(packed, size, position, data));
}

void Pack_size(MPI_Count count, MPI_Datatype type, MPI_Comm comm, auto* size) {
  comm_of(comm);
  put_count(size, times(checked_count(count), datatypes[type]->size));
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_PACKING)

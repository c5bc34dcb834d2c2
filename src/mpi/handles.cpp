// Converts handles to and from integers. A handle is an integer already, so these only cast.

#include <cstdint>

#include "mpi/entry.hpp"

namespace halyard::mpi {
namespace {

#define HALYARD_MPI_CONVERSIONS(name, Handle)                         \
  int name##_toint(Handle handle) {                                   \
    return static_cast<int>(reinterpret_cast<std::intptr_t>(handle)); \
  }                                                                   \
  Handle name##_fromint(std::intptr_t number) { return reinterpret_cast<Handle>(number); }

HALYARD_MPI_CONVERSIONS(Comm, MPI_Comm)
HALYARD_MPI_CONVERSIONS(Errhandler, MPI_Errhandler)
HALYARD_MPI_CONVERSIONS(File, MPI_File)
HALYARD_MPI_CONVERSIONS(Group, MPI_Group)
HALYARD_MPI_CONVERSIONS(Info, MPI_Info)
HALYARD_MPI_CONVERSIONS(Message, MPI_Message)
HALYARD_MPI_CONVERSIONS(Op, MPI_Op)
HALYARD_MPI_CONVERSIONS(Request, MPI_Request)
HALYARD_MPI_CONVERSIONS(Session, MPI_Session)
HALYARD_MPI_CONVERSIONS(Type, MPI_Datatype)
HALYARD_MPI_CONVERSIONS(Win, MPI_Win)

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_HANDLES)

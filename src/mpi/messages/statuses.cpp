#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/status.hpp"

namespace halyard::mpi {
namespace {

void Get_count(const MPI_Status* status, MPI_Datatype type, auto* count) {
  const MPI_Count size = size_in(at(status));
  const MPI_Count each = datatypes[type]->size;
  if (each == 0) return put_count(count, size == 0 ? 0 : MPI_UNDEFINED);
  put_count(count, size % each == 0 ? size / each : MPI_Count{MPI_UNDEFINED});
}

void Get_elements(const MPI_Status* status, MPI_Datatype type, auto* count) {
  put_count(count, datatypes[type]->basic_elements_in(size_in(at(status))).value_or(MPI_UNDEFINED));
}

void Status_set_elements(MPI_Status* status, MPI_Datatype type, MPI_Count count) {
  set_size(at(status), datatypes[type]->bytes_of(checked_count(count)));
}

void Get_elements_x(auto... arguments) { Get_elements(arguments...); }
void Status_set_elements_x(auto... arguments) { Status_set_elements(arguments...); }

void Test_cancelled(const MPI_Status* status, int* flag) { at(flag) = cancelled_flag(at(status)); }
void Status_get_source(const MPI_Status* status, int* source) {
  at(source) = at(status).MPI_SOURCE;
}
void Status_get_tag(const MPI_Status* status, int* tag) { at(tag) = at(status).MPI_TAG; }
void Status_get_error(const MPI_Status* status, int* error) { at(error) = at(status).MPI_ERROR; }

void Status_set_cancelled(MPI_Status* status, int flag) {
  put_flag(&cancelled_flag(at(status)), flag != 0);
}
void Status_set_source(MPI_Status* status, int source) { at(status).MPI_SOURCE = source; }
void Status_set_tag(MPI_Status* status, int tag) { at(status).MPI_TAG = tag; }
void Status_set_error(MPI_Status* status, int error) { at(status).MPI_ERROR = error; }

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_STATUSES)

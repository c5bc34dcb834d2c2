#pragma once

namespace halyard::mpi {

// For when MPI ends.
void close_ports();
void unpublish_names();

}  // namespace halyard::mpi

#pragma once

#include <vector>

#include "communicator/bridge.hpp"

namespace halyard::mpi {

/// That of the job which MPI_COMM_WORLD has. Null while MPI does not run.
communicator::SharedPlace& home_place();

/// The numbers by which groups name the ranks of `native`, which is of the job of `place`. That of
/// a process in MPI_COMM_WORLD is its rank there. Others get higher ones, which only this process
/// knows.
std::vector<int> processes_in(const Communicator& native, const communicator::MeetingPlace& place);

}  // namespace halyard::mpi

#pragma once

#include <halyard/messaging/worker.hpp>

namespace halyard::mpi {

// MPI runs for the world model and for each session. The first of them joins the job.
void start_for_session();
void stop_for_session();

/// Throws unless MPI runs.
Worker& running_worker();

/// The value of the hint "mpi_memory_alloc_kinds".
const char* memory_alloc_kinds();

}  // namespace halyard::mpi

#pragma once

#include "collective/at_once.hpp"
#include "mpi/reducing.hpp"
#include "mpi/request.hpp"
#include "mpi/small.hpp"

// The short cuts of the blocking collectives. Each has done the call if it returns true, and
// otherwise nothing.
namespace halyard::mpi {

template <detail::Collective what>
bool run_small(const Comm& comm, const collective::SmallCollective& small) {
  detail::Completion completion;
  collective::run_small<what>(*comm.target, small, completion);
  unpack_freed_receives();
  check(completion.error);
  return true;
}

inline bool is_rank_of(const Comm& comm, int rank) { return rank >= 0 && rank < comm.size; }

inline bool try_small_barrier(MPI_Comm handle) {
  return run_small<detail::Collective::barrier>(comm_of(handle), {});
}

inline bool try_small_broadcast(void* buffer, MPI_Count count, MPI_Datatype type, int root,
                                MPI_Comm handle) {
  const Comm& comm = comm_of(handle);
  const Small data{count, type};
  return data.lies_at(buffer) && is_rank_of(comm, root) &&
         run_small<detail::Collective::broadcast>(comm, {buffer, buffer, data.bytes(), root});
}

/// For allgather and alltoall.
template <detail::Collective what>
[[gnu::flatten]] bool try_small_exchange(const void* input, MPI_Count input_count,
                                         MPI_Datatype input_type, void* output, MPI_Count count,
                                         MPI_Datatype type, MPI_Comm handle) {
  const Comm& comm = comm_of(handle);
  const Small part{count, type};
  if (input_count != count || input_type != type || input == MPI_IN_PLACE || !part.lies_at(input) ||
      !part.lies_at(output)) {
    return false;
  }
  const std::size_t all = part.bytes() * static_cast<std::size_t>(comm.size);
  return !overlap({input, what == detail::Collective::alltoall ? all : part.bytes()},
                  {output, all}) &&
         run_small<what>(comm, {input, output, part.bytes()});
}

template <detail::Collective what>
bool try_small_reduce(const void* input, void* output, MPI_Count count, MPI_Datatype type,
                      MPI_Op op, int root, MPI_Comm handle) {
  constexpr bool scatters = what == detail::Collective::reduce_scatter;
  const Comm& comm = comm_of(handle);
  const Small part{count, type};
  const bool receives = what != detail::Collective::reduce || comm.rank == root;
  const bool is_in_place = input == MPI_IN_PLACE && receives && !scatters;
  if (is_in_place) input = output;
  const std::optional<Operator> built_in = operator_of(op);
  if (!part.lies_at(input) || (receives && !part.lies_at(output)) || !is_rank_of(comm, root) ||
      !built_in || !part.type().takes(*built_in) || part.type().reduction_for != nullptr) {
    return false;
  }
  const std::size_t read = part.bytes() * (scatters ? static_cast<std::size_t>(comm.size) : 1);
  return (is_in_place || !receives || !overlap({input, read}, {output, part.bytes()})) &&
         run_small<what>(comm, {input, receives ? output : nullptr, part.bytes(), root, *built_in,
                                part.type().element});
}

/// For allreduce and reduce_scatter.
template <detail::Collective what>
[[gnu::flatten]] bool try_small_reduce_for_all(const void* input, void* output, MPI_Count count,
                                               MPI_Datatype type, MPI_Op op, MPI_Comm handle) {
  return try_small_reduce<what>(input, output, count, type, op, 0, handle);
}

}  // namespace halyard::mpi

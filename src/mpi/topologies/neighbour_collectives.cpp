#include <climits>

#include "mpi/entry.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/data.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/topologies/topology.hpp"

namespace halyard::mpi {
namespace {

static_assert(MPI_PROC_NULL == null_rank);

const Topology& topology_for_exchange(const Comm& comm) {
  if (comm.topology == nullptr) fail(MPI_ERR_TOPOLOGY, "the communicator has no topology");
  if (!comm.topology->edges_match) {
    fail(MPI_ERR_TOPOLOGY,
         "the ranks' neighbours do not fit together: some edge is listed by only ",
         "one of its ends, or the ranks gave different topologies");
  }
  return *comm.topology;
}

/// A neighbourhood collective. Each block is packed by itself, so that a contiguous one needs no
/// copy, and that of an absent neighbour is never touched.
struct NeighbourExchanging {
  using Result = void;

  NeighbourExchanging(MPI_Comm handle, auto received)
      : comm{intra_comm_of(handle)}, topology{topology_for_exchange(comm)} {
    out.reserve(topology.neighbours.sources.size());
    for (const int rank : topology.neighbours.sources)
      out.push_back(rank == MPI_PROC_NULL ? Packed{} : received(std::ssize(out)));
  }

  static bool has_peer() { return true; }

  [[nodiscard]] detail::NeighbourExchangeDescriptor prepare() const {
    detail::NeighbourExchangeDescriptor exchange{
        .target = comm.target, .neighbours = {comm.topology, &topology.neighbours}, .tag = tag};
    const std::size_t destinations = topology.neighbours.destinations.size();
    for (const Packed& block : in) block.load();
    exchange.inputs.reserve(destinations);
    for (std::size_t i = 0; i < destinations; ++i)
      exchange.inputs.emplace_back(in[in.size() == 1 ? 0 : i].view());
    exchange.outputs.reserve(out.size());
    for (const Packed& block : out) exchange.outputs.push_back(block.view());
    return exchange;
  }

  void finish(const detail::RequestOf<Result>& request, MPI_Status* /*status*/) const {
    check(request.error);
    for (const Packed& block : out) block.store();
  }

  static FinalizePolicy finalize_policy() { return FinalizePolicy::nothing; }

  Comm& comm;
  const Topology& topology;
  int tag = 0;
  /// A block for each destination, or one for all.
  detail::CachedVector<Packed> in;
  detail::CachedVector<Packed> out;
};

Packed block_at(const void* buffer, MPI_Aint bytes, MPI_Count count, MPI_Datatype type) {
  if (buffer == MPI_IN_PLACE) fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
  return {reinterpret_cast<void*>(plus(reinterpret_cast<MPI_Aint>(buffer), bytes)), count, type};
}

Packed block_after(const void* buffer, MPI_Count elements, MPI_Count count, MPI_Datatype type) {
  const MPI_Aint extent = Data::of(buffer, count, type).type->extent();
  return block_at(buffer, times(elements, extent), count, type);
}

// These return a function that packs the block with a given index.

auto even_blocks(const void* buffer, MPI_Count count, MPI_Datatype type) {
  return [=](MPI_Count index) { return block_after(buffer, times(index, count), count, type); };
}

auto uneven_blocks(const void* buffer, Numbers counts, Numbers offsets, MPI_Datatype type) {
  return [=](MPI_Count index) { return block_after(buffer, offsets[index], counts[index], type); };
}

auto mixed_blocks(const void* buffer, Numbers counts, Numbers offsets, const MPI_Datatype* types) {
  return [=](MPI_Count index) {
    // A block with no elements need not have a type.
    if (counts[index] == 0) return Packed{};
    return block_at(buffer, offsets[index], counts[index], (&at(types))[index]);
  };
}

NeighbourExchanging sending_one_block(NeighbourExchanging call, const void* buffer, MPI_Count count,
                                      MPI_Datatype type) {
  if (!call.topology.neighbours.destinations.empty()) call.in.emplace_back(buffer, count, type);
  return call;
}

NeighbourExchanging sending_blocks(NeighbourExchanging call, auto sent) {
  call.in.reserve(call.topology.neighbours.destinations.size());
  for (const int rank : call.topology.neighbours.destinations) {
    const auto block = static_cast<MPI_Count>(call.topology.block_for(call.in.size()));
    call.in.push_back(rank == MPI_PROC_NULL ? Packed{} : sent(block));
  }
  return call;
}

constexpr auto neighbour_allgather = [](const void* input, MPI_Count count, MPI_Datatype type,
                                        void* output, MPI_Count each, MPI_Datatype output_type,
                                        MPI_Comm comm) {
  return sending_one_block({comm, even_blocks(output, each, output_type)}, input, count, type);
};

constexpr auto neighbour_allgatherv = [](const void* input, MPI_Count count, MPI_Datatype type,
                                         void* output, Numbers counts, Numbers offsets,
                                         MPI_Datatype output_type, MPI_Comm comm) {
  return sending_one_block({comm, uneven_blocks(output, counts, offsets, output_type)}, input,
                           count, type);
};

constexpr auto neighbour_alltoall = [](const void* input, MPI_Count input_count,
                                       MPI_Datatype input_type, void* output, MPI_Count count,
                                       MPI_Datatype type, MPI_Comm comm) {
  return sending_blocks({comm, even_blocks(output, count, type)},
                        even_blocks(input, input_count, input_type));
};

constexpr auto neighbour_alltoallv =
    [](const void* input, Numbers input_counts, Numbers input_offsets, MPI_Datatype input_type,
       void* output, Numbers counts, Numbers offsets, MPI_Datatype type, MPI_Comm comm) {
      return sending_blocks({comm, uneven_blocks(output, counts, offsets, type)},
                            uneven_blocks(input, input_counts, input_offsets, input_type));
    };

constexpr auto neighbour_alltoallw = [](const void* input, Numbers input_counts,
                                        Numbers input_offsets, const MPI_Datatype* input_types,
                                        void* output, Numbers counts, Numbers offsets,
                                        const MPI_Datatype* types, MPI_Comm comm) {
  return sending_blocks({comm, mixed_blocks(output, counts, offsets, types)},
                        mixed_blocks(input, input_counts, input_offsets, input_types));
};

/// Takes an MPI_Info after the arguments of `make`. Ranks make their persistent collectives in the
/// same order but may start them in any, so each gets a tag of its own.
template <auto make>
constexpr auto with_own_tag = [](auto... arguments) {
  const std::tuple all{arguments...};
  constexpr std::size_t last = sizeof...(arguments) - 1;
  check_info(std::get<last>(all));
  NeighbourExchanging call = [&]<std::size_t... index>(std::index_sequence<index...>) {
    // NOLINTNEXTLINE(modernize-avoid-c-style-cast): it mistakes a template argument for one
    return make(std::get<index>(all)...);
  }(std::make_index_sequence<last>{});
  call.tag = 1 + static_cast<int>(++call.comm.children % INT_MAX);
  return call;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is part of a name
#define HALYARD_MPI_NEIGHBOUR_FORMS(name)                          \
  constexpr auto Neighbor_##name = blocking<neighbour_##name>;     \
  constexpr auto Ineighbor_##name = nonblocking<neighbour_##name>; \
  constexpr auto Neighbor_##name##_init =                          \
      nonblocking<with_own_tag<neighbour_##name>, Persistent::yes>
// NOLINTEND(bugprone-macro-parentheses)

HALYARD_MPI_NEIGHBOUR_FORMS(allgather);
HALYARD_MPI_NEIGHBOUR_FORMS(allgatherv);
HALYARD_MPI_NEIGHBOUR_FORMS(alltoall);
HALYARD_MPI_NEIGHBOUR_FORMS(alltoallv);
HALYARD_MPI_NEIGHBOUR_FORMS(alltoallw);

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_NEIGHBOUR_COLLECTIVES)

#include "communicator/graph_edges.hpp"

#include <algorithm>
#include <cstdint>

#include "communicator/mpi_support.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "trace/event.hpp"

namespace halyard::communicator {
namespace {

/// Zero for an edge to nobody.
std::uint64_t hash_of_edge(int source, int destination) {
  if (source == null_rank || destination == null_rank) return 0;
  const auto ends =
      (static_cast<std::uint64_t>(source) << 32U) | static_cast<unsigned>(destination);
  return trace::combine(~ends, 0);
}

/// Sends `leaving` to the rank that is `step` ahead, and returns what the one behind has sent.
std::vector<RoutedEdge> shift_edges(const Communicator& ranks, std::int64_t step,
                                    std::span<const RoutedEdge> leaving) {
  const int size = ranks.size();
  const auto behind = static_cast<int>((ranks.rank() - step + size) % size);
  Neighbourhood ring{ranks, {behind}, {static_cast<int>((ranks.rank() + step) % size)}};
  const std::uint64_t sent = leaving.size();
  std::uint64_t count = 0;
  ring.alltoall(sent, count);
  std::vector<RoutedEdge> arrived;
  const error_code error =
      count > arrived.max_size() ? Error::out_of_memory : attempt([&] { arrived.resize(count); });
  // The exchange then fails, and tells the neighbours why.
  if (error) detail::abandon_collectives(*target_of(ranks), error);
  ring.alltoall(leaving, arrived);
  for (const RoutedEdge& each : arrived) {
    if (!each.may_arrive_at(ranks.rank(), size, step))
      throw system_error{Error::protocol_violation, concat("rank ", behind, " sent a bad edge")};
  }
  return arrived;
}

}  // namespace

// This is Bruck's routing.
OwnEdges distribute_edges(const Communicator& ranks, std::span<const GraphEdge> edges) {
  const int rank = ranks.rank();
  const std::int64_t size = ranks.size();
  std::vector<RoutedEdge> held;
  held.reserve(2 * edges.size());
  for (const GraphEdge& edge : edges) {
    for (const int is_for_source : {0, 1}) held.push_back({edge, rank, is_for_source});
  }
  for (std::int64_t step = 1; step < size; step *= 2) {
    const auto leaving = std::ranges::stable_partition(
        held, [&](const RoutedEdge& each) { return (each.distance_from(rank, size) & step) == 0; });
    const std::vector<RoutedEdge> arrived = shift_edges(ranks, step, leaving);
    held.erase(leaving.begin(), leaving.end());
    held.insert(held.end(), arrived.begin(), arrived.end());
  }
  // The edges of one origin have all come the same way, and so are still in their order.
  std::ranges::stable_sort(held, {}, &RoutedEdge::origin);
  OwnEdges own;
  for (const RoutedEdge& each : held)
    (each.is_for_source != 0 ? own.outgoing : own.incoming).push_back(each.edge);
  return own;
}

bool edges_match(Communicator ranks, const detail::Neighbours& own) {
  const int rank = ranks.rank();
  std::uint64_t balance = 0;
  for (const int source : own.sources) balance += hash_of_edge(source, rank);
  for (const int destination : own.destinations) balance -= hash_of_edge(rank, destination);
  ranks.allreduce(balance, sum);
  return balance == 0;
}

}  // namespace halyard::communicator

// Cartesian topologies. Ranks are never reordered.

#include <algorithm>
#include <climits>
#include <ranges>
#include <set>

#include "communicator/graph_edges.hpp"
#include "mpi/arguments.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/entry.hpp"
#include "mpi/topologies/topology.hpp"

namespace halyard::mpi {
namespace {

/// The result stops growing once it exceeds an int, so that it cannot overflow.
MPI_Count power(MPI_Count base, std::size_t exponent) {
  MPI_Count result = 1;
  for (; exponent != 0 && base != 1 && result <= INT_MAX; --exponent) result *= base;
  return result;
}

/// Finds the factors whose largest and smallest differ least, and among those the ones whose
/// smallest are largest, as MPICH does.
class EvenFactors {
 public:
  EvenFactors(int product, std::size_t count) : count_{count} {
    for (int divisor = 1; divisor <= product / divisor; ++divisor) {
      if (product % divisor == 0) divisors_.insert({divisor, product / divisor});
    }
    divisors_.erase(1);
    extend(product);
    best_.resize(count, 1);
  }

  /// In falling order.
  [[nodiscard]] const std::vector<int>& factors() const { return best_; }

 private:
  void extend(int rest) {
    const std::size_t open = count_ - chosen_.size();
    if (rest == 1) return consider(open == 0 ? chosen_.back() : 1);
    for (const int factor : divisors_) {
      if (factor > rest || (!chosen_.empty() && factor > chosen_.back())) return;
      if (rest % factor != 0 || power(factor, open) < rest) continue;
      // To match the best, every factor must be at least this. A larger `factor` leaves even less.
      const int least = (chosen_.empty() ? factor : chosen_.front()) - best_spread_;
      if (least > 1 && power(least, open - 1) > rest / factor) return;
      chosen_.push_back(factor);
      extend(rest / factor);
      chosen_.pop_back();
    }
  }

  void consider(int smallest) {
    if (chosen_.empty() || chosen_.front() - smallest > best_spread_) return;
    if (chosen_.front() - smallest == best_spread_ && !ends_higher_than_best()) return;
    best_spread_ = chosen_.front() - smallest;
    best_ = chosen_;
  }

  // Neither list has the ones that fill it up.
  [[nodiscard]] bool ends_higher_than_best() const {
    if (chosen_.size() != best_.size()) return chosen_.size() > best_.size();
    return std::ranges::lexicographical_compare(best_ | std::views::reverse,
                                                chosen_ | std::views::reverse);
  }

  std::size_t count_;
  std::set<int> divisors_;
  std::vector<int> chosen_;
  std::vector<int> best_;
  int best_spread_ = INT_MAX;
};

void Dims_create(int ranks, int axes, int* lengths) {
  if (ranks <= 0) fail(MPI_ERR_ARG, "there are ", ranks, " ranks");
  const std::span all = array_of(lengths, axes, MPI_ERR_DIMS);
  int rest = ranks;
  for (const int length : all) {
    if (length < 0 || (length != 0 && rest % length != 0))
      fail(MPI_ERR_DIMS, "a dimension of ", length, " does not fit ", ranks, " ranks");
    rest /= std::max(length, 1);
  }
  const auto open = static_cast<std::size_t>(std::ranges::count(all, 0));
  if (open == 0 && rest != 1) fail(MPI_ERR_DIMS, "the dimensions do not make ", ranks, " ranks");
  if (open == 0) return;
  const EvenFactors even{rest, open};
  auto next = even.factors().begin();
  for (int& length : all) length = length == 0 ? *next++ : length;
}

const Grid& grid_of(MPI_Comm handle) { return shape_of<Grid>(handle, "Cartesian"); }

std::vector<int> coordinates_of(const Grid& grid, int rank) {
  std::vector<int> coordinates(grid.size());
  for (std::size_t axis = grid.size(); axis-- > 0; rank /= grid[axis].length)
    coordinates[axis] = rank % grid[axis].length;
  return coordinates;
}

/// MPI_PROC_NULL if a coordinate lies beyond the end of an axis that is not periodic.
int rank_at(const Grid& grid, const auto& coordinates) {
  MPI_Count rank = 0;
  for (std::size_t index = 0; const auto& [length, is_periodic] : grid) {
    const MPI_Count coordinate = coordinates[index++];
    if (!is_periodic && (coordinate < 0 || coordinate >= length)) return MPI_PROC_NULL;
    rank = (rank * length) + (((coordinate % length) + length) % length);
  }
  return static_cast<int>(rank);
}

int shifted(const Grid& grid, int rank, std::size_t axis, MPI_Count distance) {
  const std::vector<int> own = coordinates_of(grid, rank);
  std::vector<MPI_Count> coordinates{own.begin(), own.end()};
  coordinates[axis] += distance;
  return rank_at(grid, coordinates);
}

/// See `Topology::block_for` for the order of the destinations. Unless `is_kept` is null, it says
/// which axes count.
detail::Neighbours neighbours_in(const Grid& grid, int rank, const int* is_kept = nullptr) {
  detail::Neighbours neighbours;
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    if (is_kept != nullptr && is_kept[axis] == 0) continue;
    const int before = shifted(grid, rank, axis, -1);
    const int after = shifted(grid, rank, axis, 1);
    for (const int source : {before, after}) neighbours.sources.push_back(source);
    for (const int destination : {after, before}) neighbours.destinations.push_back(destination);
  }
  return neighbours;
}

void Cart_map(MPI_Comm handle, int axes, const int* lengths, const int* /*periodic*/, int* rank) {
  const Comm& comm = intra_comm_of(handle);
  MPI_Count size = 1;
  for (const int length : array_of(lengths, axes, MPI_ERR_DIMS)) {
    if (length <= 0) fail(MPI_ERR_DIMS, "a dimension is ", length);
    size *= length;
    if (size > comm.size) fail(MPI_ERR_ARG, "the grid has more than the ", comm.size, " ranks");
  }
  at(rank) = comm.rank < size ? comm.rank : MPI_UNDEFINED;
}

/// `in_parent` has this rank's new neighbours, by their ranks in `parent`.
void split_into(Grid grid, Comm& parent, int color, const detail::Neighbours& in_parent,
                MPI_Comm& made) {
  const bool edges_match = communicator::edges_match(parent.native, in_parent);
  made = split(parent, color, 0);
  if (made == MPI_COMM_NULL) return;
  Comm& comm = comm_of(made);
  int size = 1;
  for (const Axis& axis : grid) size *= axis.length;
  detail::Neighbours neighbours = neighbours_in(grid, comm.rank);
  comm.topology = std::make_shared<Topology>(std::move(grid), std::move(neighbours),
                                             edges_match && comm.size == size);
}

void Cart_create(MPI_Comm comm, int axes, const int* lengths, const int* periodic, int /*reorder*/,
                 MPI_Comm* made) {
  at(made) = MPI_COMM_NULL;
  int rank = 0;
  Cart_map(comm, axes, lengths, periodic, &rank);
  Grid grid;
  for (const int wraps : array_of(periodic, axes))
    grid.push_back({lengths[grid.size()], wraps != 0});
  const bool is_in_grid = rank != MPI_UNDEFINED;
  split_into(grid, comm_of(comm), is_in_grid ? 0 : rank,
             is_in_grid ? neighbours_in(grid, rank) : detail::Neighbours{}, *made);
}

void Cart_sub(MPI_Comm comm, const int* remains, MPI_Comm* made) {
  const Grid& grid = grid_of(comm);
  Comm& parent = comm_of(comm);
  std::vector<int> corner = coordinates_of(grid, parent.rank);
  Grid kept;
  for (std::size_t axis = 0; const int stays : array_of(remains, std::ssize(grid))) {
    if (stays != 0) {
      kept.push_back(grid[axis]);
      corner[axis] = 0;
    }
    ++axis;
  }
  split_into(std::move(kept), parent, rank_at(grid, corner),
             neighbours_in(grid, parent.rank, remains), at(made));
}

std::span<int> room_for(const Grid& grid, int* array, int room) {
  if (room < std::ssize(grid))
    fail(MPI_ERR_ARG, "there is room for ", room, " of ", grid.size(), " dimensions");
  return array_of(array, std::ssize(grid));
}

void Cart_coords(MPI_Comm comm, int rank, int room, int* coordinates) {
  const Grid& grid = grid_of(comm);
  check_rank(rank, comm_of(comm).size, "the rank");
  std::ranges::copy(coordinates_of(grid, rank), room_for(grid, coordinates, room).begin());
}

void Cart_get(MPI_Comm comm, int room, int* lengths, int* periodic, int* coordinates) {
  const Grid& grid = grid_of(comm);
  std::ranges::transform(grid, room_for(grid, lengths, room).begin(), &Axis::length);
  std::ranges::transform(grid, room_for(grid, periodic, room).begin(), &Axis::is_periodic);
  Cart_coords(comm, comm_of(comm).rank, room, coordinates);
}

void Cartdim_get(MPI_Comm comm, int* axes) { put_count(axes, std::ssize(grid_of(comm))); }

void Cart_rank(MPI_Comm comm, const int* coordinates, int* rank) {
  const Grid& grid = grid_of(comm);
  at(rank) = rank_at(grid, array_of(coordinates, std::ssize(grid)));
  if (*rank == MPI_PROC_NULL) fail(MPI_ERR_ARG, "the coordinates lie outside the grid");
}

void Cart_shift(MPI_Comm comm, int axis, int distance, int* source, int* destination) {
  const Grid& grid = grid_of(comm);
  if (axis < 0 || axis >= std::ssize(grid))
    fail(MPI_ERR_ARG, "the direction is ", axis, ", but there are ", grid.size(), " dimensions");
  const int rank = comm_of(comm).rank;
  at(source) = shifted(grid, rank, static_cast<std::size_t>(axis), -MPI_Count{distance});
  at(destination) = shifted(grid, rank, static_cast<std::size_t>(axis), distance);
}

void Topo_test(MPI_Comm comm, int* kind) {
  const Topology* topology = comm_of(comm).topology.get();
  at(kind) = topology != nullptr ? topology->kind() : int{MPI_UNDEFINED};
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_TOPOLOGIES)

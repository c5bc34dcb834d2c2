#include "mpi/collectives/aliasing.hpp"

#include <algorithm>

namespace halyard::mpi {
namespace {

Bounds bounds_of_view(ConstView view) {
  const auto start = reinterpret_cast<MPI_Aint>(view.data());
  return {start, start + static_cast<MPI_Aint>(view.size())};
}

Bounds hull_of(const Footprint& buffer) {
  std::optional<Bounds> hull;
  for (const Data& piece : buffer.pieces) {
    if (piece.size() == 0) continue;
    const Bounds own = repeat(piece.type->true_bounds, piece.count, piece.type->extent());
    const Bounds moved{plus(piece.address, own.low), plus(piece.address, own.high)};
    hull = hull ? around(*hull, moved) : moved;
  }
  return hull.value_or(bounds_of_view(buffer.view));
}

std::vector<Bounds> sorted_runs_of(const Footprint& buffer) {
  if (buffer.pieces.empty()) return {bounds_of_view(buffer.view)};
  std::vector<Bounds> runs;
  auto visit = [&](MPI_Aint address, MPI_Count size) {
    runs.push_back({address, address + size});
    return true;
  };
  for (const Data& piece : buffer.pieces)
    piece.type->for_each_run(piece.address, piece.count, visit);
  if (!std::ranges::is_sorted(runs, {}, &Bounds::low)) std::ranges::sort(runs, {}, &Bounds::low);
  return runs;
}

}  // namespace

[[gnu::noinline]] void refuse_aliasing(Footprint sent, Footprint received) {
  if (sent.view.empty() || received.view.empty()) return;
  const Bounds one = hull_of(sent);
  const Bounds other = hull_of(received);
  if (one.high <= other.low || other.high <= one.low) return;
  const std::vector<Bounds> written = sorted_runs_of(received);
  auto next = written.begin();
  for (const Bounds& read : sorted_runs_of(sent)) {
    while (next != written.end() && next->high <= read.low) ++next;
    if (next != written.end() && next->low < read.high)
      fail(MPI_ERR_BUFFER, "the send buffer overlaps the receive buffer; use MPI_IN_PLACE");
  }
}

}  // namespace halyard::mpi

#include "mpi/files/view.hpp"

#include <ranges>
#include <unordered_map>

namespace halyard::mpi {
namespace {

/// How the basic elements of a type follow each other.
struct ElementOrder {
  /// Takes the next element or group of elements, which starts at `start`.
  void step_to(MPI_Aint start) {
    goes_back = goes_back || start < last_start;
    overlaps = overlaps || start < end;
  }

  void repeat(MPI_Aint first_start, MPI_Count count, MPI_Aint step) {
    if (count == 1) return;
    step_to(first_start + step);
    last_start += (count - 1) * step;
    end += (count - 1) * step;
  }

  MPI_Aint last_start = 0;
  MPI_Aint end = 0;
  bool goes_back = false;
  bool overlaps = false;
};

using KnownOrders = std::unordered_map<const Datatype*, ElementOrder>;

ElementOrder order_of(const Datatype& type, KnownOrders& known) {
  if (type.blocks.empty()) return {.end = type.size};
  if (const auto found = known.find(&type); found != known.end()) return found->second;
  ElementOrder order{.last_start = INTPTR_MIN, .end = INTPTR_MIN};
  for (const Blocks& some : type.blocks) {
    ElementOrder inner = order_of(*some.type, known);
    const MPI_Aint start = some.type->true_bounds.low;
    inner.repeat(start, some.length, some.type->extent());
    // A block with no gaps counts as one element, so that whole blocks may overlap for reading.
    if (some.type->is_contiguous(some.length)) inner.last_start = start;
    inner.repeat(start, some.count, some.stride);
    order.step_to(some.offset + start);
    order = {some.offset + inner.last_start, some.offset + inner.end,
             order.goes_back || inner.goes_back, order.overlaps || inner.overlaps};
  }
  return known[&type] = order;
}

/// Returns whether it covers a byte twice. The class of the errors is the one that MPICH has.
bool check_for_view(const Datatype& type, const char* role, bool is_writable) {
  KnownOrders known;
  const ElementOrder order = order_of(type, known);
  if (type.true_bounds.low < 0) fail(MPI_ERR_IO, "the ", role, " has a negative displacement");
  if (order.goes_back) fail(MPI_ERR_IO, "the displacements of the ", role, " decrease");
  if (order.overlaps && is_writable)
    fail(MPI_ERR_IO, "the ", role, " covers a byte twice, and the file is open for writing");
  return order.overlaps;
}

}  // namespace

FileView::FileView(MPI_Offset its_displacement, MPI_Datatype its_etype, MPI_Datatype its_filetype,
                   const Representation& its_representation, bool is_writable)
    : displacement{checked_count(its_displacement, "the displacement", MPI_ERR_ARG)},
      etype{datatypes[its_etype]},
      filetype{datatypes[its_filetype]},
      representation{its_representation},
      tile_{representation.layout_of(*filetype)} {
  if (!etype->is_committed || !filetype->is_committed)
    fail(MPI_ERR_TYPE, "a datatype of the view has not been committed");
  const SharedType stored_etype = representation.layout_of(*etype);
  check_for_view(*stored_etype, "etype", is_writable);
  covers_bytes_twice_ = check_for_view(*tile_, "filetype", is_writable);
  unit_ = std::max<MPI_Count>(stored_etype->size, 1);
  if (tile_->size % unit_ != 0)
    fail(MPI_ERR_TYPE, "the filetype's ", tile_->size, " bytes are no multiple of the etype's ",
         unit_);
}

MPI_Count FileView::position_of(MPI_Offset offset) const {
  return times(checked_count(offset, "the offset", MPI_ERR_ARG), unit_);
}

Bounds FileView::bounds_of(MPI_Count first_tile, MPI_Count tiles) const {
  const MPI_Aint origin = plus(displacement, times(first_tile, tile_->extent()));
  const Bounds all =
      repeat({plus(origin, tile_->true_bounds.low), plus(origin, tile_->true_bounds.high)}, tiles,
             tile_->extent());
  if (all.low < 0) fail(MPI_ERR_IO, "the view reaches before the start of the file");
  return all;
}

MPI_Offset FileView::byte_at(MPI_Count position) const {
  if (is_empty()) return displacement;
  const MPI_Count tile = position / tile_->size;
  const MPI_Aint origin = bounds_of(tile, 1).low - tile_->true_bounds.low;
  MPI_Offset found = 0;
  const auto visit = [&](MPI_Aint address, MPI_Count /*size*/) {
    found = address;
    return false;
  };
  tile_->for_each_run_from(origin, 1, position % tile_->size, visit);
  return found;
}

MPI_Offset FileView::end_of(MPI_Offset file_size) const {
  if (is_empty() || file_size <= displacement) return 0;
  const MPI_Count tiles =
      tile_->extent() <= 0 ? 1 : plus((file_size - displacement) / tile_->extent(), 1);
  MPI_Offset low = 0;
  MPI_Offset high = times(tiles, tile_->size / unit_);
  while (low < high) {
    const MPI_Offset middle = low + ((high - low) / 2);
    if (byte_at(position_of(middle)) < file_size) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

storage::Access FileView::access(storage::Direction direction, MPI_Count position,
                                 std::span<std::byte> data) const {
  if (data.empty()) return {.direction = direction};
  const MPI_Count size = std::ssize(data);
  const MPI_Count last = plus(position, size) - 1;
  const MPI_Count first_tile = position / tile_->size;
  const MPI_Count tiles = (last / tile_->size) - first_tile + 1;
  const bool ascends =
      !covers_bytes_twice_ && (tiles == 1 || tile_->extent() >= tile_->true_bounds.extent());
  const Bounds bounds =
      ascends ? Bounds{byte_at(position), byte_at(last) + 1} : bounds_of(first_tile, tiles);
  const MPI_Aint origin = displacement + (first_tile * tile_->extent());
  const auto list = [=, this](MPI_Count from, MPI_Offset below, std::size_t most) {
    storage::Runs runs;
    MPI_Count left = size - from;
    const auto visit = [&](MPI_Aint address, MPI_Count length) {
      const bool continues = !runs.empty() && runs.back().end() == address;
      if (address >= below || (!continues && runs.size() == most)) return false;
      const MPI_Count taken = std::min({length, left, below - address});
      if (!continues) runs.push_back({address, 0});
      runs.back().size += taken;
      left -= taken;
      // Asked for one run, it must not walk a long chain of blocks that touch.
      return left != 0 && taken == length && most != 1;
    };
    tile_->for_each_run_from(origin, tiles, (position % tile_->size) + from, visit);
    return runs;
  };
  return {direction, data, list, {bounds.low, bounds.extent()}, ascends};
}

}  // namespace halyard::mpi

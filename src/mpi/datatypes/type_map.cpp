#include <algorithm>

#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"

namespace halyard::mpi {
namespace {

Bounds placed(Bounds element, const Blocks& blocks) {
  const Bounds first{plus(element.low, blocks.offset), plus(element.high, blocks.offset)};
  return repeat(repeat(first, blocks.length, blocks.type->extent()), blocks.count, blocks.stride);
}

/// Converts between bytes and basic elements, either way.
std::optional<MPI_Count> convert(const TypeMap& type, MPI_Count amount, MPI_Count TypeMap::* from,
                                 MPI_Count TypeMap::* to) {
  if (type.size == 0) return 0;
  MPI_Count result = times(amount / type.*from, type.*to);
  amount %= type.*from;
  for (const Blocks& some : type.blocks) {
    const TypeMap& inner = *some.type;
    const MPI_Count elements = some.count * some.length;
    if (amount < elements * inner.*from) {
      const std::optional<MPI_Count> rest = convert(inner, amount, from, to);
      return rest ? result + *rest : rest;
    }
    amount -= elements * inner.*from;
    result += elements * inner.*to;
  }
  return amount == 0 ? std::optional{result} : std::nullopt;
}

}  // namespace

Bounds repeat(Bounds one, MPI_Count count, MPI_Aint step) {
  const MPI_Aint last = times(count - 1, step);
  return {plus(one.low, std::min<MPI_Aint>(last, 0)), plus(one.high, std::max<MPI_Aint>(last, 0))};
}

TypeMap TypeMap::basic(MPI_Count size, MPI_Aint alignment) {
  return {.blocks = {},
          .size = size,
          .basic_elements = 1,
          .bounds = {0, size},
          .true_bounds = {0, size},
          .alignment = alignment};
}

void TypeMap::append(Blocks more) {
  const TypeMap& inner = *more.type;
  if (more.count == 0 || more.length == 0 || (inner.size == 0 && !inner.is_resized)) return;
  const Bounds outer = placed(inner.bounds, more);
  if ((size == 0 && !is_resized) || (inner.is_resized && !is_resized)) {
    bounds = outer;
  } else if (inner.is_resized == is_resized) {
    bounds = around(bounds, outer);
  }
  is_resized |= inner.is_resized;
  plus(bounds.high, times(-1, bounds.low));  // The extent must fit too.
  if (inner.size == 0) return;

  const Bounds data = placed(inner.true_bounds, more);
  const MPI_Count block_size = times(more.length, inner.size);
  is_one_run &= inner.is_contiguous(more.length) &&
                (more.count == 1 || more.stride == block_size) &&
                (size == 0 || data.low == true_bounds.high);
  true_bounds = size == 0 ? data : around(true_bounds, data);
  more.bytes_before = std::exchange(size, plus(size, times(more.count, block_size)));
  basic_elements += more.count * more.length * inner.basic_elements;
  alignment = std::max(alignment, inner.alignment);
  blocks.push_back(std::move(more));
}

void TypeMap::pad() {
  if (!is_resized)
    bounds.high = plus(bounds.high, (alignment - (extent() % alignment)) % alignment);
}

void TypeMap::resize(MPI_Aint low, MPI_Aint extent) {
  bounds = {low, plus(low, extent)};
  is_resized = true;
}

std::optional<MPI_Count> TypeMap::basic_elements_in(MPI_Count bytes) const {
  return convert(*this, bytes, &TypeMap::size, &TypeMap::basic_elements);
}

MPI_Count TypeMap::bytes_of(MPI_Count basic_count) const {
  return convert(*this, basic_count, &TypeMap::basic_elements, &TypeMap::size).value_or(0);
}

}  // namespace halyard::mpi

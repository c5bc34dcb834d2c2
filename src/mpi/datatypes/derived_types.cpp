#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/datatypes/for_mpich.hpp"
#include "mpi/entry.hpp"

namespace halyard::mpi {
namespace {

enum class Unit : bool { elements, bytes };

/// Builds a derived type's map, and records the constructor's arguments, in order, for
/// MPI_Type_get_contents.
class Builder : public TypeMap {
 public:
  /// Only the type of `example` matters: it shows whether the large-count form was called.
  template <class Count>
  Builder(int combiner, Count /*example*/)
      : recipe_{.combiner = combiner}, is_large_{sizeof(Count) > sizeof(int)} {}

  void note_integer(int value) { recipe_.integers.push_back(value); }

  void note(MPI_Count value, Unit unit = Unit::elements) {
    if (is_large_) return recipe_.large_counts.push_back(value);
    if (unit == Unit::bytes) return recipe_.addresses.push_back(value);
    note_integer(static_cast<int>(value));
  }

  void note(Numbers values, MPI_Count count, Unit unit = Unit::elements) {
    for (MPI_Count i = 0; i < count; ++i) note(values[i], unit);
  }

  SharedType note(MPI_Datatype type) { return recipe_.types.emplace_back(datatypes[type]); }

  std::shared_ptr<Datatype> finish() {
    return std::make_shared<Datatype>(std::move(static_cast<TypeMap&>(*this)), std::move(recipe_));
  }
  void finish(MPI_Datatype* made) { at(made) = datatypes.add(finish()); }

 private:
  Recipe recipe_;
  bool is_large_;
};

MPI_Count checked_length(MPI_Count length) {
  return checked_count(length, "the length of a block", MPI_ERR_ARG);
}

MPI_Aint in_bytes(MPI_Count distance, Unit unit, const TypeMap& type) {
  return unit == Unit::bytes ? distance : times(distance, type.extent());
}

void Type_contiguous(auto count, MPI_Datatype inner, MPI_Datatype* made) {
  Builder type{MPI_COMBINER_CONTIGUOUS, count};
  type.note(count);
  type.append({.length = checked_count(count), .type = type.note(inner)});
  type.finish(made);
}

void make_vector(Builder type, Unit unit, MPI_Count count, MPI_Count length, MPI_Count stride,
                 MPI_Datatype inner, MPI_Datatype* made) {
  type.note(checked_count(count));
  type.note(checked_length(length));
  type.note(stride, unit);
  const SharedType old = type.note(inner);
  type.append(
      {.length = length, .type = old, .count = count, .stride = in_bytes(stride, unit, *old)});
  type.finish(made);
}

void Type_vector(auto count, auto... rest) {
  make_vector({MPI_COMBINER_VECTOR, count}, Unit::elements, count, rest...);
}

void Type_create_hvector(auto count, auto... rest) {
  make_vector({MPI_COMBINER_HVECTOR, count}, Unit::bytes, count, rest...);
}

/// `lengths` is an array, or one length for all blocks.
template <class Lengths>
void make_indexed(Builder type, Unit unit, MPI_Count count, Lengths lengths, Numbers offsets,
                  MPI_Datatype inner, MPI_Datatype* made) {
  const auto length_of = [&](MPI_Count block) {
    if constexpr (std::is_pointer_v<Lengths>) {
      return checked_length(Numbers{lengths}[block]);
    } else {
      return checked_length(lengths);
    }
  };
  type.note(checked_count(count));
  for (MPI_Count i = 0; i < (std::is_pointer_v<Lengths> ? count : 1); ++i) type.note(length_of(i));
  type.note(offsets, count, unit);
  const SharedType old = type.note(inner);
  for (MPI_Count i = 0; i < count; ++i)
    type.append({.offset = in_bytes(offsets[i], unit, *old), .length = length_of(i), .type = old});
  type.finish(made);
}

void Type_indexed(auto count, auto... rest) {
  make_indexed({MPI_COMBINER_INDEXED, count}, Unit::elements, count, rest...);
}

void Type_create_hindexed(auto count, auto... rest) {
  make_indexed({MPI_COMBINER_HINDEXED, count}, Unit::bytes, count, rest...);
}

void Type_create_indexed_block(auto count, auto... rest) {
  make_indexed({MPI_COMBINER_INDEXED_BLOCK, count}, Unit::elements, count, rest...);
}

void Type_create_hindexed_block(auto count, auto... rest) {
  make_indexed({MPI_COMBINER_HINDEXED_BLOCK, count}, Unit::bytes, count, rest...);
}

void Type_create_struct(auto count, Numbers lengths, Numbers offsets, const MPI_Datatype* members,
                        MPI_Datatype* made) {
  Builder type{MPI_COMBINER_STRUCT, count};
  type.note(checked_count(count));
  type.note(lengths, count);
  type.note(offsets, count, Unit::bytes);
  for (MPI_Count i = 0; MPI_Datatype member : array_of(members, count)) {
    type.append(
        {.offset = offsets[i], .length = checked_length(lengths[i]), .type = type.note(member)});
    ++i;
  }
  type.pad();
  type.finish(made);
}

void check_array(int axes, int order) {
  if (axes <= 0) fail(MPI_ERR_DIMS, "the array has ", axes, " dimensions");
  if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN) fail(MPI_ERR_ARG, "the order is ", order);
}

/// A part of an array. `select(axis)` gives the indices along an axis, as blocks with no type.
SharedType part_of_array(int axes, Numbers sizes, int order, SharedType row, auto select) {
  // Starts at the axis that varies fastest. Each step takes some of the previous step's rows.
  for (int step = 0; step < axes; ++step) {
    const int axis = order == MPI_ORDER_C ? axes - 1 - step : step;
    TypeMap rows;
    for (Blocks some : select(axis)) {
      some.offset = times(some.offset, row->extent());
      some.stride = times(some.stride, row->extent());
      some.type = row;
      rows.append(std::move(some));
    }
    rows.resize(0, times(sizes[axis], row->extent()));
    row = std::make_shared<Datatype>(std::move(rows),
                                     Recipe{.combiner = MPI_COMBINER_SUBARRAY, .types = {row}});
  }
  return row;
}

template <class Count>
void Type_create_subarray(int axes, const Count* sizes, Numbers lengths, Numbers starts, int order,
                          MPI_Datatype inner, MPI_Datatype* made) {
  check_array(axes, order);
  Builder type{MPI_COMBINER_SUBARRAY, Count{}};
  type.note_integer(axes);
  for (const Numbers numbers : {Numbers{sizes}, lengths, starts}) type.note(numbers, axes);
  type.note_integer(order);
  const auto select = [&](int axis) {
    if (sizes[axis] < 0 || lengths[axis] < 0 || starts[axis] < 0 ||
        lengths[axis] > sizes[axis] - starts[axis]) {
      fail(MPI_ERR_ARG, "in dimension ", axis, ", ", lengths[axis], " elements from ", starts[axis],
           " on do not lie within ", sizes[axis]);
    }
    return std::array{Blocks{.offset = starts[axis], .length = lengths[axis], .type = {}}};
  };
  type.append({.type = part_of_array(axes, sizes, order, type.note(inner), select)});
  type.finish(made);
}

/// How many consecutive indices of an axis go to one process.
MPI_Count dealt_length(MPI_Count size, int distribution, int argument, int processes) {
  if (size < 0) fail(MPI_ERR_ARG, "a dimension has ", size, " elements");
  const MPI_Count even = std::max<MPI_Count>(1, plus(size, processes - 1) / processes);
  if (distribution == MPI_DISTRIBUTE_NONE) return even;
  if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
    fail(MPI_ERR_ARG, "the distribution is ", distribution);
  const MPI_Count least = distribution == MPI_DISTRIBUTE_BLOCK ? even : 1;
  if (argument == MPI_DISTRIBUTE_DFLT_DARG) return least;
  if (argument == kBlocksOf19) argument = 19;
  if (argument < least)
    fail(MPI_ERR_ARG, "blocks of ", argument, " are too short for a dimension of ", size);
  return argument;
}

/// The position of `rank` in a grid of processes, whose last axis always varies fastest.
std::vector<int> place_in_grid(int rank, int ranks, std::span<const int> grid) {
  if (rank < 0 || rank >= ranks) fail(MPI_ERR_RANK, "the rank is ", rank, " of ", ranks);
  std::vector<int> place;
  int rest = ranks;
  for (const int processes : grid) {
    if (processes <= 0 || rest % processes != 0) break;
    rest /= processes;
    place.push_back(rank / rest % processes);
  }
  if (rest != 1 || place.size() != grid.size())
    fail(MPI_ERR_ARG, "the grid does not have ", ranks, " processes");
  return place;
}

template <class Count>
void Type_create_darray(int ranks, int rank, int axes, const Count* sizes, const int* distributions,
                        const int* arguments, const int* grid, int order, MPI_Datatype inner,
                        MPI_Datatype* made) {
  check_array(axes, order);
  Builder type{MPI_COMBINER_DARRAY, Count{}};
  for (const int number : {ranks, rank, axes}) type.note_integer(number);
  type.note(sizes, axes);
  for (const int* numbers : {distributions, arguments, grid}) {
    for (const int number : array_of(numbers, axes)) type.note_integer(number);
  }
  type.note_integer(order);
  const std::vector<int> place = place_in_grid(rank, ranks, array_of(grid, axes));
  const auto select = [&](int axis) {
    const MPI_Count size = sizes[axis];
    const MPI_Count length = dealt_length(size, distributions[axis], arguments[axis], grid[axis]);
    const MPI_Count cycle = times(length, grid[axis]);
    const MPI_Count first = length * place[axis];
    const MPI_Count last = (size / cycle * cycle) + first;
    // One block in each whole cycle, and what the last cycle has left of one.
    return std::array{
        Blocks{
            .offset = first, .length = length, .type = {}, .count = size / cycle, .stride = cycle},
        Blocks{
            .offset = last, .length = std::clamp<MPI_Count>(size - last, 0, length), .type = {}}};
  };
  type.append({.type = part_of_array(axes, sizes, order, type.note(inner), select)});
  type.finish(made);
}

void make_resized(Builder type, MPI_Datatype inner, MPI_Aint low, MPI_Aint extent,
                  MPI_Datatype* made) {
  type.note(low, Unit::bytes);
  type.note(extent, Unit::bytes);
  type.append({.type = type.note(inner)});
  type.resize(low, extent);
  type.finish(made);
}

void Type_create_resized(auto... arguments) {
  make_resized({MPI_COMBINER_RESIZED, 0}, arguments...);
}

// MPI_Aint and MPI_Count are one type, so this large-count form needs a body of its own.
namespace large {
using namespace mpi;

void Type_create_resized(auto... arguments) {
  make_resized({MPI_COMBINER_RESIZED, MPI_Count{}}, arguments...);
}
}  // namespace large

void Type_dup(MPI_Datatype original, MPI_Datatype* made) {
  Builder type{MPI_COMBINER_DUP, 0};
  const SharedType old = type.note(original);
  type.append({.type = old});
  const std::shared_ptr<Datatype> copy = type.finish();
  copy->is_committed = old->is_committed;
  copy->arithmetic = old->arithmetic;
  at(made) = MPI_DATATYPE_NULL;
  copy_attributes(original, *copy);
  *made = datatypes.add(copy);
}

void Type_commit(MPI_Datatype* handle) {
  Datatype& type = *datatypes[at(handle)];
  if (!type.is_committed) type.is_committed = true;  // Other threads may be reading it.
}

void Type_free(MPI_Datatype* handle) {
  decltype(datatypes)::require_made(at(handle));
  if (datatypes[*handle]->parameterized != MPI_DATATYPE_NULL)
    fail(MPI_ERR_TYPE, "a datatype for a kind of Fortran is predefined, and cannot be freed");
  delete_attributes(*handle);
  let_go_of(std::exchange(*handle, MPI_DATATYPE_NULL));
}

}  // namespace
}  // namespace halyard::mpi

#define HALYARD_MPI_ENTER_LARGE_TYPE(name, types) \
  HALYARD_MPI_ENTER(int, MPI_##name##_c, large::name, types)
HALYARD_MPI_DATATYPES(HALYARD_MPI_ENTER_PLAIN, HALYARD_MPI_ENTER_LARGE_TYPE)

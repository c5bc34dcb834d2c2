#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/entry.hpp"

namespace halyard::mpi {
namespace {

void put_bounds(const Bounds& bounds, MPI_Count* low, MPI_Count* extent) {
  at(low) = bounds.low;
  at(extent) = bounds.extent();
}

void Type_size(MPI_Datatype type, auto* size) { put_count(size, datatypes[type]->size); }

void Type_get_extent(MPI_Datatype type, MPI_Count* low, MPI_Count* extent) {
  put_bounds(datatypes[type]->bounds, low, extent);
}

void Type_get_true_extent(MPI_Datatype type, MPI_Count* low, MPI_Count* extent) {
  put_bounds(datatypes[type]->true_bounds, low, extent);
}

void Type_size_x(auto... arguments) { Type_size(arguments...); }
void Type_get_extent_x(auto... arguments) { Type_get_extent(arguments...); }
void Type_get_true_extent_x(auto... arguments) { Type_get_true_extent(arguments...); }

void require_small(MPI_Datatype type) {
  if (!datatypes[type]->recipe.large_counts.empty())
    fail(MPI_ERR_TYPE, "the datatype was made with large counts; use the function that ends in _c");
}

template <class Count>
void Type_get_envelope(MPI_Datatype type, Count* integers, Count* addresses,
                       MPI_Count* large_counts, Count* types, int* combiner) {
  const Recipe& recipe = datatypes[type]->recipe;
  put_count(integers, std::ssize(recipe.integers));
  put_count(addresses, std::ssize(recipe.addresses));
  put_count(large_counts, std::ssize(recipe.large_counts));
  put_count(types, std::ssize(recipe.types));
  at(combiner) = recipe.combiner;
}

void Type_get_envelope(MPI_Datatype type, int* integers, int* addresses, int* types,
                       int* combiner) {
  require_small(type);
  MPI_Count none = 0;
  Type_get_envelope(type, integers, addresses, &none, types, combiner);
}

template <class T>
T* room_for(std::size_t needed, T* array, MPI_Count room) {
  if (std::cmp_less(room, needed))
    fail(MPI_ERR_ARG, "an array has room for ", room, " of ", needed);
  return array_of(array, static_cast<MPI_Count>(needed)).data();
}

void Type_get_contents(MPI_Datatype type, MPI_Count most_integers, MPI_Count most_addresses,
                       MPI_Count most_counts, MPI_Count most_types, int* integers,
                       MPI_Aint* addresses, MPI_Count* counts, MPI_Datatype* types) {
  const Recipe& recipe = datatypes[type]->recipe;
  if (recipe.combiner == MPI_COMBINER_NAMED) fail(MPI_ERR_TYPE, "the datatype is predefined");
  std::ranges::copy(recipe.integers, room_for(recipe.integers.size(), integers, most_integers));
  std::ranges::copy(recipe.addresses, room_for(recipe.addresses.size(), addresses, most_addresses));
  std::ranges::copy(recipe.large_counts, room_for(recipe.large_counts.size(), counts, most_counts));
  std::ranges::transform(recipe.types, room_for(recipe.types.size(), types, most_types),
                         handle_for);
}

void Type_get_contents(MPI_Datatype type, int most_integers, int most_addresses, int most_types,
                       int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
  require_small(type);
  Type_get_contents(type, most_integers, most_addresses, 0, most_types, integers, addresses,
                    nullptr, types);
}

std::vector<MPI_Datatype> sized_types_of(int family) {
  if (family == MPI_TYPECLASS_REAL) return {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16};
  if (family == MPI_TYPECLASS_COMPLEX)
    return {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32};
  if (family != MPI_TYPECLASS_INTEGER) return {};
  return {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16};
}

void Type_match_size(int family, int size, MPI_Datatype* found) {
  for (MPI_Datatype type : sized_types_of(family)) {
    if (datatypes[type]->size != size) continue;
    at(found) = type;
    return;
  }
  fail(MPI_ERR_ARG, "the class ", family, " has no type of ", size, " bytes");
}

void Type_get_value_index(MPI_Datatype value, MPI_Datatype index, MPI_Datatype* found) {
  const SharedType first = datatypes[value];
  const SharedType second = datatypes[index];
  at(found) = MPI_DATATYPE_NULL;
  for (MPI_Datatype pair : {MPI_SHORT_INT, MPI_2INT, MPI_LONG_INT, MPI_FLOAT_INT, MPI_DOUBLE_INT,
                            MPI_LONG_DOUBLE_INT, MPI_2INTEGER, MPI_2REAL, MPI_2DOUBLE_PRECISION}) {
    const std::vector<Blocks>& members = datatypes[pair]->blocks;
    if (members.front().type == first && members.back().type == second) *found = pair;
  }
}

}  // namespace

MPI_Datatype handle_for(const SharedType& type) {
  if (type->predefined != MPI_DATATYPE_NULL) return type->predefined;
  if (type->parameterized != MPI_DATATYPE_NULL) return type->parameterized;
  auto copy = std::make_shared<Datatype>(static_cast<const TypeMap&>(*type), type->recipe);
  copy->is_committed = type->is_committed;
  copy->arithmetic = type->arithmetic;
  return datatypes.add(std::move(copy));
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_TYPE_QUERIES)

#include "mpi/datatypes/stored_types.hpp"

#include <unordered_map>

#include "mpi/arguments.hpp"

namespace halyard::mpi {
namespace {

bool is_measured_in_elements(int combiner) {
  return combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_INDEXED ||
         combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_SUBARRAY ||
         combiner == MPI_COMBINER_DARRAY;
}

/// Whether a type's blocks do not imply its bounds.
bool has_own_bounds(const Recipe& recipe) {
  return recipe.combiner == MPI_COMBINER_RESIZED || recipe.combiner == MPI_COMBINER_SUBARRAY ||
         std::ranges::any_of(recipe.types, [](const SharedType& inner) {
           return inner->size == 0 && inner->is_resized;
         });
}

class StoredTypes {
 public:
  explicit StoredTypes(const BasicSizes& size_of) : size_of_{size_of} {}

  SharedType of(const Datatype& type) {
    SharedType& stored = known_[&type];
    if (stored == nullptr) stored = std::make_shared<Datatype>(layout_of(type), Recipe{});
    return stored;
  }

 private:
  TypeMap layout_of(const Datatype& type) {
    if (type.blocks.empty() && type.size != 0) return TypeMap::basic(size_of_(type), 1);
    const auto scaled = [&](MPI_Aint distance) {
      if (distance == 0 || !is_measured_in_elements(type.recipe.combiner)) return distance;
      const Datatype& unit = *type.recipe.types.front();
      return unit.extent() == 0 ? distance : times(distance / unit.extent(), of(unit)->extent());
    };
    const bool is_pair = type.predefined != MPI_DATATYPE_NULL;
    TypeMap layout;
    for (const Blocks& some : type.blocks) {
      layout.append({.offset = is_pair ? layout.size : scaled(some.offset),
                     .length = some.length,
                     .type = of(*some.type),
                     .count = some.count,
                     .stride = scaled(some.stride)});
    }
    if (has_own_bounds(type.recipe)) layout.resize(scaled(type.bounds.low), scaled(type.extent()));
    return layout;
  }

  const BasicSizes& size_of_;
  /// Types share their parts, so without this the work could grow exponentially with the depth.
  std::unordered_map<const Datatype*, SharedType> known_;
};

}  // namespace

SharedType as_stored(const Datatype& type, const BasicSizes& size_of) {
  return StoredTypes{size_of}.of(type);
}

}  // namespace halyard::mpi

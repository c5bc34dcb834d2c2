#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <halyard/collective/reduction.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "mpi/attributes.hpp"
#include "mpi/table.hpp"

namespace halyard::mpi {

struct Datatype;
using SharedType = std::shared_ptr<const Datatype>;

/// `count` blocks that lie `stride` bytes apart, each of `length` elements of `type`.
struct Blocks {
  MPI_Aint offset = 0;
  MPI_Count length = 1;
  SharedType type;
  MPI_Count count = 1;
  MPI_Aint stride = 0;
  /// The bytes of the type's earlier blocks. `TypeMap::append` sets it.
  MPI_Count bytes_before = 0;
};

struct Bounds {
  MPI_Aint low = 0;
  MPI_Aint high = 0;

  [[nodiscard]] MPI_Aint extent() const { return high - low; }
};

inline Bounds around(Bounds one, Bounds other) {
  return {std::min(one.low, other.low), std::max(one.high, other.high)};
}

/// The bounds of `count` copies that lie `step` bytes apart.
Bounds repeat(Bounds one, MPI_Count count, MPI_Aint step);

/// The call that made a datatype.
struct Recipe {
  int combiner = MPI_COMBINER_NAMED;
  std::vector<int> integers{};
  std::vector<MPI_Aint> addresses{};
  std::vector<MPI_Count> large_counts{};
  std::vector<SharedType> types{};
};

/// Where the bytes of one element lie. It is a tree, no larger than the arguments that made it.
struct TypeMap {
  static TypeMap basic(MPI_Count size, MPI_Aint alignment);

  void append(Blocks more);
  /// Pads the extent to the alignment, as a compiler pads a structure.
  void pad();
  void resize(MPI_Aint low, MPI_Aint extent);

  [[nodiscard]] MPI_Aint extent() const { return bounds.extent(); }
  [[nodiscard]] bool is_contiguous(MPI_Count count) const {
    return is_one_run && (count <= 1 || size == extent());
  }

  /// Null if the bytes end inside a basic element.
  [[nodiscard]] std::optional<MPI_Count> basic_elements_in(MPI_Count bytes) const;
  [[nodiscard]] MPI_Count bytes_of(MPI_Count basic_count) const;

  /// Calls `visit(address, size)` in the order of packing, for as long as that returns true.
  template <class Visit>
  bool for_each_run(MPI_Aint address, MPI_Count count, Visit& visit) const;
  /// The same without the first `skip` bytes, which it does not walk. Some bytes must remain.
  template <class Visit>
  bool for_each_run_from(MPI_Aint address, MPI_Count count, MPI_Count skip, Visit& visit) const;

  /// Empty for a basic type.
  std::vector<Blocks> blocks;
  MPI_Count size = 0;
  MPI_Count basic_elements = 0;
  Bounds bounds;
  Bounds true_bounds;
  MPI_Aint alignment = 1;
  /// Its bounds stem from MPI_Type_create_resized, and so override those of others.
  bool is_resized = false;
  bool is_one_run = true;
};

/// What the predefined operations do with a predefined type.
struct Arithmetic {
  [[nodiscard]] bool takes(Operator op) const {
    return (operators >> static_cast<unsigned>(op)) % 2 != 0;
  }

  /// One bit for each `Operator` that applies.
  std::uint32_t operators = 0;
  ElementType element;
  /// Makes the reduction for a type that Halyard has no kernels for. Null for other types.
  Reduction (*reduction_for)(Operator) = nullptr;
};

struct Datatype : TypeMap, Attachments, std::enable_shared_from_this<Datatype> {
  Datatype(TypeMap layout, Recipe its_recipe)
      : TypeMap{std::move(layout)}, recipe{std::move(its_recipe)} {}

  Recipe recipe;
  bool is_committed = false;
  /// Counts the program, and each pending reduction that will pass the handle to a user's function.
  std::atomic<int> handle_holders = 1;
  MPI_Datatype predefined = MPI_DATATYPE_NULL;
  /// The handle of a type from MPI_Type_create_f90_real or its kin, which is never freed.
  MPI_Datatype parameterized = MPI_DATATYPE_NULL;
  /// Null unless the type is predefined, or a duplicate of one.
  const Arithmetic* arithmetic = nullptr;
  /// The size of a predefined type with no gaps, and otherwise zero.
  std::uint8_t plain_size = 0;
};

extern constinit Table<MPI_Datatype, std::shared_ptr<Datatype>> datatypes;

/// A new handle for the program to free, unless the type is predefined.
MPI_Datatype handle_for(const SharedType& type);

inline void let_go_of(MPI_Datatype handle) {
  const auto* type = datatypes.find(handle);
  if (type != nullptr && --(*type)->handle_holders == 0) datatypes.take_unchecked(handle);
}

template <class Visit>
bool TypeMap::for_each_run(MPI_Aint address, MPI_Count count, Visit& visit) const {
  if (size == 0 || count == 0) return true;
  if (is_contiguous(count)) return visit(address + true_bounds.low, count * size);
  for (; count != 0; --count, address += extent()) {
    if (is_one_run) {
      if (!visit(address + true_bounds.low, size)) return false;
      continue;
    }
    for (const Blocks& some : blocks) {
      for (MPI_Count i = 0; i < some.count; ++i) {
        if (!some.type->for_each_run(address + some.offset + (i * some.stride), some.length, visit))
          return false;
      }
    }
  }
  return true;
}

template <class Visit>
bool TypeMap::for_each_run_from(MPI_Aint address, MPI_Count count, MPI_Count skip,
                                Visit& visit) const {
  if (skip == 0) return for_each_run(address, count, visit);
  if (is_contiguous(count)) return visit(address + true_bounds.low + skip, (count * size) - skip);
  const MPI_Count first = skip / size;
  address += first * extent();
  skip %= size;
  auto some = std::ranges::upper_bound(blocks, skip, {}, &Blocks::bytes_before) - 1;
  for (skip -= some->bytes_before; some != blocks.end(); ++some) {
    const MPI_Count block_size = some->length * some->type->size;
    for (MPI_Count i = skip / block_size; i < some->count; ++i) {
      if (!some->type->for_each_run_from(address + some->offset + (i * some->stride), some->length,
                                         std::exchange(skip, 0) % block_size, visit))
        return false;
    }
  }
  return first + 1 == count || for_each_run(address + extent(), count - first - 1, visit);
}

}  // namespace halyard::mpi

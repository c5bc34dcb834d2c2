#include "mpi/windows/elements.hpp"

#include <array>
#include <cstring>

#include "communicator/mpi_support.hpp"
#include "mpi/collectives/reducing.hpp"

namespace halyard::mpi {
namespace {

/// A custom update names a predefined type by its handle's distance from the null handle.
const Datatype* type_with_code(unsigned code) {
  const auto* type =
      datatypes.find(reinterpret_cast<MPI_Datatype>(kKindOf<MPI_Datatype>.null + code));
  return type == nullptr ? nullptr : type->get();
}

std::uint8_t code_for(const Arithmetic* arithmetic) {
  for (std::uint8_t code = 1; code != 0; ++code) {
    const Datatype* type = type_with_code(code);
    if (type != nullptr && type->arithmetic == arithmetic) return code;
  }
  fail(MPI_ERR_TYPE, "no predefined datatype has these elements");
}

}  // namespace

const Datatype& element_of(const Datatype& type) {
  if (type.arithmetic != nullptr) [[likely]]
    return type;
  // Only a structure's blocks say which of its types are in use.
  if (type.recipe.combiner != MPI_COMBINER_STRUCT) return element_of(*type.recipe.types.at(0));
  const Datatype* found = nullptr;
  for (const Blocks& some : type.blocks) {
    const Datatype& element = element_of(*some.type);
    if (found != nullptr && found->arithmetic != element.arithmetic)
      fail(MPI_ERR_TYPE, "the datatype has both ", found->name, " and ", element.name);
    found = &element;
  }
  return found != nullptr ? *found : *datatypes[MPI_BYTE];
}

detail::WindowUpdate update_for(MPI_Op op, const Datatype& element, bool fetches) {
  using enum detail::WindowVerb;
  // Without a pair's padding at the end, where other data may lie.
  const auto size = static_cast<std::uint32_t>(element.true_bounds.extent());
  const ElementType opaque{.size = size, .scalar = Scalar::other};
  if (op == MPI_REPLACE) return {.verb = replace, .fetches = fetches, .type = opaque};
  if (op == MPI_NO_OP && fetches) return {.verb = fetch, .fetches = true, .type = opaque};
  if (op == MPI_NO_OP) fail(MPI_ERR_OP, "MPI_NO_OP is only for functions that fetch");
  const Operator* built_in = std::get_if<Operator>(&operations[op]->function);
  if (built_in == nullptr) fail(MPI_ERR_OP, "a window takes only predefined operations");
  const Arithmetic& arithmetic = *element.arithmetic;
  if (!arithmetic.takes(*built_in))
    fail(MPI_ERR_OP, "the operation does not apply to ", element.name);
  if (arithmetic.reduction_for == nullptr && arithmetic.element.size == size) [[likely]]
    return {combine, fetches, *built_in, 0, arithmetic.element};
  return {combine, fetches, *built_in, code_for(&arithmetic), opaque};
}

bool combine_predefined(const detail::WindowUpdate& update, MutableView target, ConstView operand) {
  const Datatype* type = type_with_code(update.custom);
  const std::size_t size = update.type.size;
  if (type == nullptr || update.op > maxloc || !type->arithmetic->takes(update.op) ||
      std::cmp_not_equal(type->true_bounds.extent(), size))
    return false;
  const Arithmetic& arithmetic = *type->arithmetic;
  const Reduction reduction =
      arithmetic.reduction_for != nullptr ? arithmetic.reduction_for(update.op) : update.op;
  const std::size_t padded = arithmetic.element.size;
  alignas(std::max_align_t) std::array<std::byte, 2 * sizeof(long double)> left{};
  alignas(std::max_align_t) auto right = left;
  for (std::size_t done = 0; done < target.size(); done += size) {
    std::memcpy(left.data(), operand.subview(done).data(), size);
    std::memcpy(right.data(), target.subview(done).data(), size);
    communicator::reduce_into({right.data(), padded}, {left.data(), padded}, reduction,
                              arithmetic.element);
    std::memcpy(target.subview(done).data(), right.data(), size);
  }
  return true;
}

}  // namespace halyard::mpi

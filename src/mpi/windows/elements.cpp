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

[[gnu::noinline]] std::uint8_t code_for(const Arithmetic* arithmetic) {
  for (std::uint8_t code = 1; code != 0; ++code) {
    const Datatype* type = type_with_code(code);
    if (type != nullptr && type->arithmetic == arithmetic) return code;
  }
  fail(MPI_ERR_TYPE, "no predefined datatype has these elements");
}

// A pair has no sum, so for the one with a gap that operator stands for MPI_REPLACE.
constexpr Operator kReplacesPair = sum;

[[gnu::noinline]] const Datatype& element_of_derived(const Datatype& type) {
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

}  // namespace

const Datatype& element_of(const Datatype& type) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no datatype is a temporary
  return type.arithmetic != nullptr ? type : element_of_derived(type);
}

detail::WindowUpdate update_for(MPI_Op op, const Datatype& element, bool fetches) {
  using enum detail::WindowVerb;
  // Without a pair's padding at the end, where other data may lie.
  const auto size = static_cast<std::uint32_t>(element.true_bounds.extent());
  const ElementType opaque{.size = size, .scalar = Scalar::other};
  if (op == MPI_REPLACE && !element.is_one_run)
    return {combine, fetches, kReplacesPair, code_for(element.arithmetic), opaque};
  if (op == MPI_REPLACE) return {.verb = replace, .fetches = fetches, .type = opaque};
  if (op == MPI_NO_OP && fetches) return {.verb = fetch, .fetches = true, .type = opaque};
  if (op == MPI_NO_OP) fail(MPI_ERR_OP, "MPI_NO_OP is only for functions that fetch");
  const Operator* built_in = std::get_if<Operator>(&operations[op]->function);
  if (built_in == nullptr) fail(MPI_ERR_OP, "a window takes only predefined operations");
  const Arithmetic& arithmetic = *element.arithmetic;
  if (!arithmetic.takes(*built_in))
    fail(MPI_ERR_OP, "the operation does not apply to ", element.name);
  if (arithmetic.reduction_for == nullptr && arithmetic.element.size == size && element.is_one_run)
      [[likely]]
    return {combine, fetches, *built_in, 0, arithmetic.element};
  return {combine, fetches, *built_in, code_for(&arithmetic), opaque};
}

bool combine_predefined(const detail::WindowUpdate& update, MutableView target, ConstView operand) {
  const Datatype* type = type_with_code(update.custom);
  const std::size_t size = update.type.size;
  if (type == nullptr || update.op > maxloc || std::cmp_not_equal(type->true_bounds.extent(), size))
    return false;
  const Arithmetic& arithmetic = *type->arithmetic;
  const bool replaces = !type->is_one_run && update.op == kReplacesPair;
  if (!replaces && !arithmetic.takes(update.op)) return false;
  const Reduction reduction = arithmetic.reduction_for != nullptr && !replaces
                                  ? arithmetic.reduction_for(update.op)
                                  : update.op;
  const std::size_t padded = arithmetic.element.size;
  alignas(std::max_align_t) std::array<std::byte, 2 * sizeof(long double)> left{};
  alignas(std::max_align_t) auto right = left;
  for (std::size_t done = 0; done < target.size(); done += size) {
    std::memcpy(left.data(), operand.subview(done).data(), size);
    std::memcpy(right.data(), (replaces ? operand : ConstView{target}).subview(done).data(), size);
    if (!replaces) {
      communicator::reduce_into({right.data(), padded}, {left.data(), padded}, reduction,
                                arithmetic.element);
    }
    // Other data may lie in a pair's gap.
    auto store = [&](MPI_Aint offset, MPI_Count run) {
      const auto start = static_cast<std::size_t>(offset);
      std::memcpy(target.subview(done + start).data(), &right.at(start),
                  static_cast<std::size_t>(run));
      return true;
    };
    type->for_each_run(0, 1, store);
  }
  return true;
}

}  // namespace halyard::mpi

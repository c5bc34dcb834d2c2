#include "communicator/one_sided/update.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "collective/reducer.hpp"
#include "memory/copy.hpp"
#include "memory/measure.hpp"

namespace halyard::communicator::one_sided {
namespace {

// A rank may name its own part as a buffer.
void move_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  if (overlap({to, size}, {from, size})) [[unlikely]] {
    std::memmove(to, from, size);
  } else {
    copy_bytes(to, from, size);
  }
}

void combine_built_in(const Update& update, std::span<std::byte> target, const std::byte* operand) {
  const Reduction reduction{update.op};
  const collective::Reducer reducer{reduction, update.type};
  // The sizes of the built-in types are powers of two, and none needs more alignment than a word.
  const std::size_t alignment = std::min<std::size_t>(update.type.size, alignof(std::uint64_t));
  const std::uintptr_t addresses =
      std::bit_cast<std::uintptr_t>(target.data()) | std::bit_cast<std::uintptr_t>(operand);
  if ((addresses & (alignment - 1)) == 0) [[likely]]
    return reducer(target.data(), target.data(), operand, target.size());
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): filled as far as it is used
  alignas(std::max_align_t) std::array<std::array<std::byte, 2048>, 2> aligned;
  auto& [left, right] = aligned;
  for (std::size_t done = 0; done < target.size(); done += left.size()) {
    const std::size_t size = std::min(left.size(), target.size() - done);
    std::memcpy(left.data(), &target[done], size);
    std::memcpy(right.data(), operand + done, size);
    reducer(left.data(), left.data(), right.data(), size);
    std::memcpy(&target[done], left.data(), size);
  }
}

}  // namespace

bool is_defined(const Update& update, detail::CustomCombine custom) {
  if (update.verb != Verb::combine) return true;
  if (update.custom != 0) return custom != nullptr && custom(update, {}, {});
  return static_cast<bool>(collective::Reducer{update.op, update.type});
}

void apply(const Update& update, detail::CustomCombine custom, std::span<std::byte> target,
           const Operands& operands) {
  const std::size_t size = target.size();
  if (update.verb == Verb::compare_swap) {
    // Through a copy, because programs use one variable for the output and an operand.
    std::array<std::byte, UINT8_MAX> earlier{};
    std::memcpy(earlier.data(), target.data(), size);
    if (std::memcmp(earlier.data(), operands.expected, size) == 0)
      std::memmove(target.data(), operands.input, size);
    std::memcpy(operands.output, earlier.data(), size);
    return;
  }
  if (update.fetches) move_bytes(operands.output, target.data(), size);
  if (!update.has_input()) return;
  if (update.verb != Verb::combine) return move_bytes(target.data(), operands.input, size);
  if (update.custom == 0) return combine_built_in(update, target, operands.input);
  custom(update, target, {operands.input, size});
}

}  // namespace halyard::communicator::one_sided

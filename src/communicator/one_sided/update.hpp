#pragma once

#include <halyard/collective/detail/window_descriptors.hpp>

#include "communicator/one_sided/wire.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"

namespace halyard::communicator::one_sided {

using Access = detail::WindowAccessDescriptor;

/// Throws unless the view is valid, and not on a device. `name` is that of the argument.
inline void require_host_memory(ConstView memory, const char* name) {
  if (memory.empty() || (is_plain(memory) && !is_on_device(memory))) [[likely]]
    return;
  require_usable(memory, name);
  if (is_on_device(memory))
    throw system_error{Error::wrong_memory_kind, concat(name, " must be host memory")};
}

/// The origin's side of some bytes of an access. What the update does not use is null.
struct Operands {
  const std::byte* input = nullptr;
  const std::byte* expected = nullptr;
  std::byte* output = nullptr;
};

/// From the access's byte `position` on.
inline Operands operands_of(const Access& access, std::size_t position) {
  const auto* input = static_cast<const std::byte*>(access.input.data());
  auto* output = static_cast<std::byte*>(access.output.data());
  return {access.update.has_input() ? input + position : nullptr,
          static_cast<const std::byte*>(access.expected.data()),
          access.update.fetches ? output + position : nullptr};
}

/// Walks the runs of an access.
class RunCursor {
 public:
  /// The access must stay where it is.
  explicit RunCursor(const Access& access) : access_{&access} {}

  [[nodiscard]] bool is_at_end() const { return position_ == access_->size(); }
  /// The bytes that it has passed.
  [[nodiscard]] std::size_t position() const { return position_; }

  /// Passes whole elements of one run, up to `most` bytes.
  Extent take(std::size_t most = SIZE_MAX) {
    const Extent run =
        access_->runs.empty() ? Extent{access_->offset, access_->size()} : access_->runs[run_];
    std::uint64_t size = run.size - within_;
    if (size > most) size = most - (most % access_->update.type.size);
    const Extent taken{run.offset + within_, size};
    position_ += size;
    within_ += size;
    if (within_ == run.size) {
      ++run_;
      within_ = 0;
    }
    return taken;
  }

 private:
  const Access* access_;
  std::size_t position_ = 0;
  std::size_t run_ = 0;
  std::uint64_t within_ = 0;
};

/// False for a combination that the elements do not have.
bool is_defined(const Update& update, detail::CustomCombine custom);

/// Applies a defined update to memory of this process, which need not be aligned.
void apply(const Update& update, detail::CustomCombine custom, std::span<std::byte> target,
           const Operands& operands);

}  // namespace halyard::communicator::one_sided

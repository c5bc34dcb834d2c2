#pragma once

#include <cstdint>
#include <halyard/collective/detail/descriptors.hpp>
#include <halyard/collective/detail/window_update.hpp>
#include <halyard/transfer/types.hpp>
#include <vector>

namespace halyard {

class HALYARD_API DistributedWindow;

namespace detail {

enum class WindowMemory : std::uint8_t {
  allocated,
  exposed,
  /// Each rank attaches pieces later, and an offset is an address in its process.
  attached,
  /// Allocated, and mapped by all ranks, which must be on one host.
  shared,
  /// The same, with no gaps between the parts.
  contiguous,
};

struct HALYARD_API MakeWindowDescriptor {
  using Result = DistributedWindow;
  static constexpr bool kIsCollective = true;
  static constexpr bool kHasEffects = true;

  static Object* target_of(const Communicator& ranks);

  Object* target = nullptr;
  WindowMemory kind{};
  std::size_t size = 0;
  MutableView exposed{};
  Options options{};
  CustomCombine custom = nullptr;
};

struct HALYARD_API WindowAccessDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  [[nodiscard]] std::size_t size() const { return update.fetches ? output.size() : input.size(); }

  Object* target = nullptr;
  int rank = 0;
  std::uint64_t offset = 0;
  WindowUpdate update{};
  ConstView input{};
  MutableView output{};
  Options options{};
  ConstView expected{};
  /// If there are any, the bytes lie in these runs of whole elements, and not at `offset`.
  std::vector<Extent> runs{};
};

struct HALYARD_API PartLockDescriptor {
  using Result = void;

  Object* target = nullptr;
  int rank = 0;
  LockMode mode{};
  Options options{};
};

HALYARD_DESCRIPTOR(MakeWindowDescriptor);
HALYARD_DESCRIPTOR(WindowAccessDescriptor);
HALYARD_DESCRIPTOR(PartLockDescriptor);

}  // namespace detail
}  // namespace halyard

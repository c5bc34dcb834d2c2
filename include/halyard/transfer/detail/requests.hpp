#pragma once

#include <halyard/messaging/detail/operation.hpp>
#include <halyard/messaging/endpoint.hpp>
#include <halyard/transfer/types.hpp>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace halyard {

class HALYARD_API RemoteRegion;

namespace detail {

template <>
inline constexpr bool kIsOptions<TransferOptions> = true;
template <>
inline constexpr bool kIsOptions<OpenRegionOptions> = true;

struct HALYARD_API OpenRequest {
  using Result = RemoteRegion;

  static Object* target_of(const Endpoint& owner);

  Object* target = nullptr;
  std::variant<RegionHandle, std::string> region;
  OpenRegionOptions options;
};

struct HALYARD_API TransferRequest {
  using Result = void;
  static constexpr bool kHasEffects = true;

  template <class Block>
  static TransferRequest of(Object* target, std::span<const Block> blocks,
                            const TransferOptions& options) {
    TransferRequest request{target, std::same_as<Block, WriteBlock>, {}, options};
    request.blocks.reserve(blocks.size());
    for (const Block& block : blocks) request.blocks.push_back({block.offset, block.data});
    return request;
  }

  template <class Block>
  static TransferRequest of_one(Object* target, const Block& block,
                                const TransferOptions& options) {
    return of<Block>(target, {&block, 1}, options);
  }

  Object* target = nullptr;
  /// Otherwise the blocks' memory is writable.
  bool writes = false;
  std::vector<WriteBlock> blocks;
  TransferOptions options;
  /// Only the notification is left.
  bool is_copied = false;
};

struct HALYARD_API AtomicRequest {
  using Result = std::uint64_t;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t operand = 0;
  /// With none, the operand is added.
  std::optional<std::uint64_t> expected;
  Options options;
};

struct HALYARD_API DeregisterRequest {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Options options;
};

}  // namespace detail
}  // namespace halyard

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

struct HALYARD_API OpenDescriptor {
  using Result = RemoteRegion;

  static Object* target_of(const Endpoint& owner);

  Object* target = nullptr;
  std::variant<RegionHandle, std::string> region;
  OpenRegionOptions options;
};

struct HALYARD_API TransferDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  template <class Block>
  static TransferDescriptor of(Object* target, std::span<const Block> blocks,
                               const TransferOptions& options) {
    TransferDescriptor descriptor{target, std::same_as<Block, WriteBlock>, {}, options};
    descriptor.blocks.reserve(blocks.size());
    for (const Block& block : blocks) descriptor.blocks.push_back({block.offset, block.data});
    return descriptor;
  }

  template <class Block>
  static TransferDescriptor of_one(Object* target, const Block& block,
                                   const TransferOptions& options) {
    return of<Block>(target, {&block, 1}, options);
  }

  Object* target = nullptr;
  /// False for a read, whose blocks then point to writable memory despite their type.
  bool writes = false;
  std::vector<WriteBlock> blocks;
  TransferOptions options;
  /// The data has been copied, and only the notification remains.
  bool is_copied = false;
};

struct HALYARD_API AtomicDescriptor {
  using Result = std::uint64_t;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t operand = 0;
  /// Set for a compare-and-swap. Otherwise the atomic adds `operand`.
  std::optional<std::uint64_t> expected;
  Options options;
};

struct HALYARD_API RegionFlushDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  TransferOptions options;
};

struct HALYARD_API DeregisterDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Options options;
};

struct HALYARD_API RevokeDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Options options;
};

HALYARD_DESCRIPTOR(OpenDescriptor);
HALYARD_DESCRIPTOR(TransferDescriptor);
HALYARD_DESCRIPTOR(AtomicDescriptor);
HALYARD_DESCRIPTOR(RegionFlushDescriptor);
HALYARD_DESCRIPTOR(DeregisterDescriptor);
HALYARD_DESCRIPTOR(RevokeDescriptor);

void submit_held(TransferDescriptor& descriptor, Request& request);
void submit_held(AtomicDescriptor& descriptor, Request& request);
void submit_held(RegionFlushDescriptor& descriptor, Request& request);

// A write that could not even start, as when its queue cannot be held, must fail the next flush
// too.
void on_refused(const TransferDescriptor& descriptor, const error_code& error);
void on_refused(const AtomicDescriptor& descriptor, const error_code& error);

// These run a blocking access to a mapped region without the worker lock, so that several threads
// can copy at once. They return false if `submit` must still run.
bool submit_unlocked(TransferDescriptor& descriptor, Request& request);
bool submit_unlocked(AtomicDescriptor& descriptor, Request& request);

}  // namespace detail
}  // namespace halyard

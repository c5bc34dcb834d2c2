#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/collective/elements.hpp>
#include <halyard/collective/join_options.hpp>
#include <halyard/collective/parts.hpp>
#include <halyard/collective/reduction.hpp>
#include <halyard/collective/status.hpp>
#include <halyard/messaging/detail/operation.hpp>
#include <halyard/messaging/worker.hpp>
#include <optional>

namespace halyard {

class HALYARD_API Communicator;
class HALYARD_API WindowLock;

namespace detail {

class HALYARD_API Window;
class LockWait;

/// The numbers are part of the wire format.
enum class Collective : std::uint8_t {
  barrier,
  broadcast,
  reduce,
  allreduce,
  gather,
  gatherv,
  scatter,
  scatterv,
  allgather,
  allgatherv,
  alltoall,
  alltoallv,
  reduce_scatter,
  reduce_scatterv,
  scan,
  exscan,
  permute,
  dup,
  split,
  split_shared,
  allocate,
  fence,
  split_by_device,
  make_window,
};

/// The arguments that only the uneven collectives and `permute` take.
struct RankLists {
  Parts input_parts{};
  Parts output_parts{};
  Routes routes{};
};

struct HALYARD_API CollectiveDescriptor {
  using Result = void;
  static constexpr bool kIsCollective = true;
  static constexpr bool kIsHot = true;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Collective what{};
  ConstElements input{};
  MutableElements output{};
  Reduction reduction = sum;
  int root = 0;
  std::shared_ptr<const RankLists> lists{};
  Options options{};
};

struct HALYARD_API SplitDescriptor {
  using Result = Communicator;
  static constexpr bool kIsCollective = true;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Collective what{};
  int color = 0;
  int key = 0;
  Options options;
  std::optional<Device> device{};
};

struct HALYARD_API RevokeCommunicatorDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Options options;
};

struct HALYARD_API AgreeDescriptor {
  using Result = Agreed;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  std::uint64_t value = 0;
  Options options;
  /// False for one that is part of another operation, and so is not told to the launcher.
  bool is_recovery = true;
};

struct HALYARD_API ShrinkDescriptor {
  using Result = Communicator;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Options options;
};

struct HALYARD_API GrowDescriptor {
  using Result = Communicator;
  static constexpr bool kIsCollective = true;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  int count = 0;
  GrowOptions options;
};

struct HALYARD_API JoinDescriptor {
  using Result = Communicator;
  static constexpr bool kHasEffects = true;

  static Object* target_of(const Worker& worker);
  static JoinDescriptor of(const Worker& worker, const Options& plain) {
    return {target_of(worker), {.timeout = plain.timeout}, bool{plain.queue}};
  }

  Object* target = nullptr;
  JoinOptions options;
  /// Plain `Options` have named a queue, which a join refuses.
  bool names_queue = false;
};

struct HALYARD_API RankEndpointDescriptor {
  using Result = Endpoint;
  Object* target = nullptr;
  int rank = 0;
  Options options;
};

struct HALYARD_API TaggedSendDescriptor {
  using Result = void;
  static constexpr bool kIsHot = true;
  Object* target = nullptr;
  ConstView data;
  int rank = 0;
  int tag = 0;
  Options options{};
  Protocol protocol = Protocol::automatic;
};

/// Whether a receive from any rank still waits for this rank's sends once all others have left.
enum class OwnSends : std::uint8_t { no, if_any_so_far, yes };

struct HALYARD_API TaggedReceiveDescriptor {
  using Result = Status;
  static constexpr bool kIsHot = true;
  static constexpr bool kCanGiveBack = true;
  Object* target = nullptr;
  MutableView data;
  int rank = 0;
  int tag = 0;
  Options options{};
  bool only_probes = false;
  /// Accepts a message that is too large for `data`, and drops its end.
  bool truncates = false;
  OwnSends own_sends = OwnSends::no;
  /// If set, a probe moves the matched message here, unfetched.
  Message* taken = nullptr;
};

struct HALYARD_API SendReceiveDescriptor {
  using Result = Status;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  ConstView input;
  int destination = 0;
  int send_tag = 0;
  MutableView output;
  int source = 0;
  int receive_tag = 0;
  Options options;
};

struct HALYARD_API AllocateDescriptor {
  using Result = Window;
  static constexpr bool kIsCollective = true;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  std::size_t count = 0;
  std::size_t element_size = 1;
  Options options;
};

struct HALYARD_API LockDescriptor {
  using Result = WindowLock;
  Object* target = nullptr;
  bool all = false;
  int rank = 0;
  LockMode mode{};
  Options options;
};

HALYARD_DESCRIPTOR(CollectiveDescriptor);
HALYARD_DESCRIPTOR(SplitDescriptor);
HALYARD_DESCRIPTOR(RevokeCommunicatorDescriptor);
HALYARD_DESCRIPTOR(AgreeDescriptor);
HALYARD_DESCRIPTOR(ShrinkDescriptor);
HALYARD_DESCRIPTOR(GrowDescriptor);
HALYARD_DESCRIPTOR(JoinDescriptor);
HALYARD_DESCRIPTOR(RankEndpointDescriptor);
HALYARD_DESCRIPTOR(TaggedSendDescriptor);
HALYARD_DESCRIPTOR(TaggedReceiveDescriptor);
HALYARD_DESCRIPTOR(SendReceiveDescriptor);
HALYARD_DESCRIPTOR(AllocateDescriptor);
HALYARD_DESCRIPTOR(LockDescriptor);

void submit_held(CollectiveDescriptor& descriptor, Request& request);
void submit_held(TaggedSendDescriptor& descriptor, Request& request);
void submit_held(TaggedReceiveDescriptor& descriptor, Request& request);
void submit_held(SendReceiveDescriptor& descriptor, Request& request);

}  // namespace detail
}  // namespace halyard

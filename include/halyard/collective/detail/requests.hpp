#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/collective/elements.hpp>
#include <halyard/collective/parts.hpp>
#include <halyard/collective/reduction.hpp>
#include <halyard/collective/status.hpp>
#include <halyard/messaging/detail/operation.hpp>
#include <halyard/messaging/worker.hpp>
#include <optional>

namespace halyard {

class HALYARD_API Communicator;
class HALYARD_API WindowLock;

enum class LockMode : std::uint8_t { exclusive, shared };

namespace detail {

class HALYARD_API Window;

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
};

struct HALYARD_API CollectiveRequest {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Collective what{};
  ConstElements input{};
  MutableElements output{};
  Reduction reduction = sum;
  int root = 0;
  Parts input_parts{};
  Parts output_parts{};
  Routes routes{};
  Options options{};
};

struct HALYARD_API SplitRequest {
  using Result = Communicator;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Collective what{};
  int color = 0;
  int key = 0;
  Options options;
  std::optional<Device> device{};
};

struct HALYARD_API JoinRequest {
  using Result = Communicator;
  static constexpr bool kHasEffects = true;

  static Object* target_of(const Worker& worker);

  Object* target = nullptr;
  Options options;
};

struct HALYARD_API RankEndpointRequest {
  using Result = Endpoint;
  Object* target = nullptr;
  int rank = 0;
  Options options;
};

struct HALYARD_API TaggedSendRequest {
  using Result = void;
  Object* target = nullptr;
  ConstView data;
  int rank = 0;
  int tag = 0;
  Options options;
};

struct HALYARD_API TaggedReceiveRequest {
  using Result = Status;
  static constexpr bool kCanGiveBack = true;
  Object* target = nullptr;
  MutableView data;
  int rank = 0;
  int tag = 0;
  bool only_probes = false;
  Options options;
};

struct HALYARD_API SendReceiveRequest {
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

struct HALYARD_API AllocateRequest {
  using Result = Window;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  std::size_t count = 0;
  std::size_t element_size = 1;
  Options options;
};

struct HALYARD_API LockRequest {
  using Result = WindowLock;
  Object* target = nullptr;
  bool all = false;
  int rank = 0;
  LockMode mode{};
  Options options;
};

}  // namespace detail
}  // namespace halyard

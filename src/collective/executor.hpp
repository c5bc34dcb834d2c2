#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/error.hpp>
#include <vector>

#include "collective/algorithms/schedule.hpp"
#include "collective/call.hpp"
#include "collective/signature.hpp"
#include "memory/copy.hpp"

namespace halyard::collective {

/// Blocks of `bytes` each, which are a stride apart.
struct Copy {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t bytes = 0;
  std::size_t blocks = 1;
  std::size_t to_stride = 0;
  std::size_t from_stride = 0;
};

/// A call among some of a communicator's ranks, or copies within this one.
struct Stage {
  enum class Way : std::uint8_t { messages, on_node, copies };

  /// Translates a rank of the call to a rank of the communicator.
  [[nodiscard]] int member(int rank) const {
    return members.empty() ? rank : members[static_cast<std::size_t>(rank)];
  }

  const Call* call = nullptr;
  Way way{};
  /// True for a slice's stage between the hosts, where the pipeline turns to the next slice. A rank
  /// that carries no share has an empty stage there, so that it turns at the same point.
  bool crosses = false;
  /// Empty if all of the communicator's ranks take part.
  std::span<const int> members{};
  /// These let an on-node stage switch to messages, which are faster if the first step's offers
  /// show that all data is on devices, or that the root's buffer is shared.
  bool devices_go_by_messages = false;
  bool shared_root_goes_by_messages = false;
  const Thresholds* thresholds = &kUsualThresholds;
  /// Null if there are none.
  const std::vector<Copy>* copies = nullptr;
};

enum class Advance : std::uint8_t {
  waiting,
  moved,
  done,
  /// The stage has moved no data, and its ranks must start again by messages. On one host that
  /// replaces the whole call, and across hosts only this stage.
  by_messages,
  mismatch,
};

/// Why a run cannot go on.
struct Mismatch {
  /// The other rank, numbered as in the call.
  int rank = 0;
  /// The error of a message to or from `rank`. If unset, that rank's data does not fit this call.
  error_code error{};
  CollectiveHeader header{};
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_expected = 0;
};

/// Runs one stage at a time, in one of the ways.
class Executor {
 public:
  /// Both arguments must last until the stage is over. Throws `std::bad_alloc`.
  virtual void start(const Stage& stage, const CollectiveHeader& header) = 0;
  /// Adds what it copied to `bytes`. Throws what a reduction or a device does.
  virtual Advance advance(std::size_t& bytes) = 0;
  /// The call's rank that the last `advance` stopped to wait for, or `kNobody`.
  [[nodiscard]] virtual int awaited() const = 0;
  [[nodiscard]] virtual Mismatch mismatch() const = 0;
  /// Ends a stage. True if the executor keeps enough memory to be worth releasing when idle.
  virtual bool finish() = 0;

 protected:
  ~Executor() = default;
};

/// One advance copies about this much, so that the worker's loop keeps turning.
inline constexpr std::size_t kBytesPerAdvance = std::size_t{256} << 10U;

enum class Origin : bool { own_input, another_rank };

/// Copies into the call's output in host memory, choosing the method by size and origin.
inline void copy_for(const Call& call, std::byte* to, const std::byte* from, std::size_t size,
                     Origin origin, AdaptiveCopy& from_another) {
  if (std::max(call.bytes, call.outputs.total()) >= kHugeOutput)
    return copy_into_huge_output(to, from, size);
  if (origin == Origin::own_input) return copy_nearby(to, from, size);
  from_another.copy(to, from, size);
}

}  // namespace halyard::collective

#pragma once

#include <unistd.h>

#include <bitset>
#include <cstdint>
#include <vector>

#include "collective/executor.hpp"
#include "collective/on_node/ring.hpp"
#include "memory/shared_arena.hpp"
#include "progress/poller.hpp"
#include "transport/copy_choice.hpp"

namespace halyard::collective {

/// Says where a rank's memory is. It travels in the cell of a large call's first step.
struct Offer {
  enum Flag : std::uint16_t {
    kUsesHost = 1,
    kIsLarge = 2,
    kIsSharedRoot = 4,
    /// The rank expects a way other than the ring, and so has published no data.
    kWithholdsData = 8,
    /// In the first rank's offer: the next call of about this size is to go by the kernel.
    kKernelIsNext = 16,
  };

  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }

  /// Empty unless the input is in a shared arena, and others may read it there.
  ArenaKey key;
  /// Null unless others may read the input in some way.
  const std::byte* address = nullptr;
  /// This record's address in its owner's process, by which a reader verifies `process`.
  const Offer* original = nullptr;
  std::int32_t process = 0;
  std::uint16_t rank = 0;
  std::uint16_t flags = 0;
};

static_assert(sizeof(Offer) <= sizeof(Ring::Cell::payload));

/// Chooses how a large call's data travels, from the ranks' offers. All ranks choose alike.
class Offers {
 public:
  /// From this size on, data that is on devices at all ranks goes by messages, and so by CUDA IPC.
  static constexpr std::size_t kLeastBetweenDevices = std::size_t{64} << 10U;

  enum class Way : std::uint8_t {
    ring,
    /// The ring, but some rank has withheld its data, so the first step must be taken again.
    ring_anew,
    mapped,
    by_kernel,
    messages,
  };

  /// Makes this rank's offer. False if the ring is the stage's only way.
  bool start(const Stage& stage);

  /// Whether the choice needs every rank's offer. Otherwise it needs only the root's.
  [[nodiscard]] bool needs_all() const { return needs_all_; }
  [[nodiscard]] const Offer& own() const { return own_; }
  [[nodiscard]] const Offer& of(int rank) const { return all_[static_cast<std::size_t>(rank)]; }

  /// Call once the ranks whose offers are needed have published the first step.
  Way choose(const Ring& ring);

  void note_kernel_refusal() { kernel_has_refused_ = true; }

  /// Call at the end of a stage. The first rank records its time, to choose the faster way later.
  void note_end();

 private:
  struct Choices {
    /// Only the first rank measures, so the others' timings stay empty.
    transport::CopyChoices timed{};
    std::bitset<transport::CopyChoices::kRanges> kernel_is_next{};
  };

  Choices& choices_for(const Call& call) {
    return choices_.at(call.pattern == Pattern::alltoall ? 1 : 0);
  }
  void offer_input(const Call& call);

  const Stage* stage_ = nullptr;
  bool needs_all_ = false;
  bool kernel_has_refused_ = false;
  /// Whether this call is one that the kernel may copy, and whether it does.
  bool has_choice_ = false;
  bool by_kernel_ = false;
  bool is_timing_ = false;
  /// For an allgather, whose parts the ring copies in only once for all readers, and an alltoall.
  std::array<Choices, 2> choices_{Choices{}, Choices{transport::CopyChoices{true}}};
  Clock::time_point start_;

  std::int32_t process_ = ::getpid();
  Offer own_;
  std::vector<Offer> all_;
};

}  // namespace halyard::collective

#pragma once

#include <cstdint>
#include <halyard/core/counters.hpp>
#include <optional>
#include <span>
#include <vector>

#include "memory/shared_arena.hpp"
#include "memory/staging.hpp"
#include "protocol/outbox.hpp"

namespace halyard::protocol {

/// How a pulled payload travels unless all of it is copied from ordinary host memory: as legs, each
/// in the best way for the memory at its two ends.
class Route {
 public:
  enum class Way : std::uint8_t {
    copied,  // By the CPU, into chunks.
    staged,  // From a device through pinned memory, into chunks.
    lent,    // By the link, from host memory.
    direct,  // By the link, into a device.
    mapped,  // By the receiver, out of a shared arena.
  };

  /// `targets` is null if the receiver has only host memory. The pieces must outlive the route.
  /// They `may_change` meanwhile if they are of a region.
  Route(std::span<const ConstView> pieces, bool may_change, const std::vector<Target>* targets,
        Outbox& outbox, const Link::Sizes& sizes, Counters& counters);
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;
  /// Revokes a loan that is still out.
  ~Route();

  /// Whether a payload of only host memory needs a route.
  static bool is_needed(std::span<const ConstView> pieces, const Link::Sizes& sizes);

  /// Sends the next chunk and returns its size, or else lends some bytes and returns zero.
  /// Throws if a device fails, and has then sent nothing.
  std::size_t send_next(std::uint64_t serial);

  [[nodiscard]] bool has_loan_out() const { return loan_.has_value(); }
  /// Cut short where the loan ends. `offset` is within the payload.
  ConstView part_of_loan(std::uint64_t offset, std::uint64_t size);
  /// Returns how many bytes the receiver has taken. What it declines goes in chunks instead.
  std::size_t end_loan(bool taken);

  [[nodiscard]] bool is_finished() const { return next_leg_ == legs_.size() && !needs_confirming_; }
  /// Whether the link may be moving some of it straight between the users' memory.
  [[nodiscard]] bool lends() const { return lends_; }

 private:
  struct LoanOut {
    std::shared_ptr<SharedArena> arena;
    std::size_t size;
  };

  struct Leg {
    Way way;
    std::uint64_t size;
  };

  void plan(ConstView piece, std::span<const Target>& targets, bool into_host);
  void plan_indirectly(ConstView part, bool into_host);
  void add(Way way, ConstView part);
  void lend_to_receiver(std::uint64_t serial, std::size_t size);
  void advance(std::size_t size);

  Outbox& outbox_;
  const Link::Sizes& sizes_;
  Counters& counters_;
  bool may_change_;
  bool lends_ = false;
  std::vector<Leg> legs_;
  std::vector<ConstView> staged_pieces_;

  std::size_t next_leg_ = 0;
  std::uint64_t offset_ = 0;
  PieceCursor<ConstView> cursor_;
  bool needs_confirming_ = false;
  std::optional<Download> download_;
  ConstView downloaded_;  // What the frame in the link reads.
  std::optional<LoanOut> loan_;
};

}  // namespace halyard::protocol

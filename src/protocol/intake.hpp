#pragma once

#include <cstdint>
#include <halyard/core/counters.hpp>
#include <span>
#include <vector>

#include "memory/staging.hpp"
#include "protocol/outbox.hpp"

namespace halyard::protocol {

/// Takes a payload into pieces of which some are on a device. If that fails, it drops the rest, so
/// that the connection carries on. Once it is destroyed, nothing of its own writes to the pieces.
class Intake {
 public:
  explicit Intake(std::uint64_t size) : size_{size}, upload_{size} {}

  static error_code write_whole(std::span<const MutableView> pieces, Bytes payload,
                                Counters& counters);

  /// Where the link may land chunks.
  std::span<const Target> offer_targets(std::span<const MutableView> pieces, Outbox& outbox,
                                        const Link::Sizes& sizes);
  [[nodiscard]] bool has_targets() const { return !targets_.empty(); }
  [[nodiscard]] bool has_target(std::uint64_t offset, std::uint64_t size) const;

  void write(PieceCursor<MutableView>& to, Bytes payload);

  /// Returns when what it was given has landed.
  void settle();
  error_code finish(Counters& counters);

 private:
  std::uint64_t size_;
  std::vector<Target> targets_;
  Upload upload_;
  error_code error_;
};

}  // namespace halyard::protocol

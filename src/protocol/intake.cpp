#include "protocol/intake.hpp"

#include <algorithm>

#include "core/explained.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

[[gnu::noinline]] void Delete::operator()(Intake* intake) const { delete intake; }

[[gnu::noinline]] error_code Intake::write_whole(std::span<const MutableView> pieces, Bytes payload,
                                                 Counters& counters) {
  Intake intake{payload.size()};
  PieceCursor cursor{pieces};
  intake.write(cursor, payload);
  return intake.finish(counters);
}

std::span<const Target> Intake::offer_targets(std::span<const MutableView> pieces, Outbox& outbox,
                                              const Link::Sizes& sizes) {
  std::uint64_t offset = 0;
  PieceCursor{pieces}.advance(size_, [&](MutableView part) {
    if (part.kind() == MemoryKind::device && part.size() >= sizes.least_direct &&
        targets_.size() < kMostTargets && outbox.can_reach(part)) {
      targets_.push_back({offset, part.size()});
    }
    offset += part.size();
  });
  return targets_;
}

bool Intake::has_target(std::uint64_t offset, std::uint64_t size) const {
  const auto after = std::ranges::upper_bound(targets_, offset, {}, &Target::offset);
  return after != targets_.begin() && size != 0 &&
         offset + size <= std::prev(after)->offset + std::prev(after)->size;
}

void Intake::write(PieceCursor<MutableView>& to, Bytes payload) {
  PieceCursor<MutableView> moving = to;
  to.skip(payload.size());
  if (!error_) error_ = attempt([&] { upload_.write(moving, payload); });
}

void Intake::settle() {
  if (!error_) error_ = attempt([&] { upload_.finish(); });
}

error_code Intake::finish(Counters& counters) {
  settle();
  counters.bytes_staged += upload_.bytes_staged();
  return error_;
}

}  // namespace halyard::protocol

#include "transfer/granted_extents.hpp"

#include <tuple>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "transfer/server.hpp"

namespace halyard::transfer {

GrantedExtents::GrantedExtents(Target& region, const messaging::Connection& peer,
                               const Description& description, ExtentTable table)
    : Target{region.engine(), region.memory(), description, std::move(table)},
      region_{region.shared_from_this()},
      peer_{peer.id()} {
  region.add(*this);
}

Answer GrantedExtents::open(messaging::Connection& peer, bool wants_key) {
  Description granted = description();
  GrantTerms terms{.most_per_access = table().most_per_access()};
  if (memory()->mapped != nullptr && peer.transport() == Transport::shared_memory) {
    granted.segment = memory()->description.segment;
    // Without a gate, the peer falls back to messages.
    std::ignore = attempt([&] {
      const std::vector<std::byte> encoded = table().encode();
      if (!gate_) gate_.emplace(Server::of(engine()).store(), encoded);
      terms.region_size = memory()->description.size;
      terms.table_size = encoded.size();
      terms.gate = gate_->handle();
    });
  }
  granted.grant = terms;
  // A card checks only the bounds of a key, and taking one back breaks the peer's endpoint.
  return {.region = granted,
          .no_key = wants_key ? "a key would open the grant's whole region" : ""};
}

void GrantedExtents::on_revoke() {
  leave_list<GrantedExtents>(*this);
  if (gate_) gate_->close();
  pursue_end();
}

void GrantedExtents::pursue_end() {
  if (has_ended() || std::exchange(is_pursuing_, true)) return;
  await_end([this](const error_code& error) {
    is_pursuing_ = false;
    if (error) return region_->end_waits(error);
    gate_.reset();
    std::exchange(region_, nullptr)->remove(*this);
  });
}

Target::Outsiders GrantedExtents::evict_some(Clock::duration waited) {
  if (!gate_ || !gate_->has_writers()) return Outsiders::gone;
  if (waited < engine().settings().peer_timeout) return Outsiders::waited_for;
  throw system_error{timed_out(),
                     "a peer is not stopped, but does not finish its write to a grant"};
}

}  // namespace halyard::transfer

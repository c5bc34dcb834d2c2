// `Grant`, the owner's handle to extents that one peer may use.

#include <halyard/transfer/region.hpp>
#include <utility>

#include "messaging/adapters.hpp"
#include "transfer/granted_extents.hpp"
#include "transfer/peer.hpp"
#include "transfer/region_state.hpp"
#include "transfer/server.hpp"

namespace halyard {
namespace transfer {
namespace {

struct GrantState final : messaging::Handle {
  explicit GrantState(std::shared_ptr<GrantedExtents> made)
      : Handle{made->engine()}, granted{std::move(made)} {}

  void revoke() const {
    granted->revoke();
    granted->pursue_end();
  }

  std::shared_ptr<GrantedExtents> granted;
  Provenance provenance;
};

// The program may reuse the extents next, so it cannot give up.
void let_go(const GrantState& state) {
  if (state.provenance.is_inherited()) return;
  {
    const Scheduler::Guard guard{state.engine};
    for (state.revoke(); !state.granted->has_ended(); state.revoke()) {
      Request end;
      state.granted->await_end(end, {});
      state.engine.wait_for(end, guard);
    }
  }
  state.engine.unlock_for_handler();  // The wait may have started an operation with a queue.
}

std::shared_ptr<GrantedExtents> add_grant(const RegionMemory& memory,
                                          messaging::Connection& connection, ExtentTable table,
                                          const GrantOptions& options) {
  Server& server = Server::of(connection.engine());
  if (memory.is_closed)
    throw system_error{Error::no_such_region, "granting from a region that was deregistered"};
  const std::shared_ptr<Target> region = server.find(memory.description.id);
  if (region == nullptr)
    throw system_error{Error::bad_argument,
                       "the endpoint's worker does not serve the region; call serve_on"};
  const Description description{.id = server.new_grant_id(),
                                .size = table.size(),
                                .kind = memory.description.kind,
                                .read_only = memory.description.read_only || options.read_only,
                                .grant = GrantTerms{}};
  const auto granted =
      std::make_shared<GrantedExtents>(*region, connection, description, std::move(table));
  server.add(granted);
  Peer* const peer = Peer::of(connection);
  peer == nullptr ? granted->revoke() : peer->add(*granted);
  return granted;
}

}  // namespace
}  // namespace transfer

using messaging::state_of;
using transfer::GrantState;

Grant Region::grant(const Endpoint& peer, std::span<const Extent> extents,
                    const GrantOptions& options) {
  const transfer::RegionMemory& memory =
      *state_of<transfer::RegionState>(state_).registration->memory();
  messaging::Connection& connection =
      messaging::connection_of(state_of<detail::Object>(detail::HandleAccess::share_of(peer)));
  transfer::ExtentTable table{extents, memory.description.size};
  std::shared_ptr<GrantState> state;
  {
    const Scheduler::Guard guard{connection.engine()};
    state = std::make_shared<GrantState>(
        transfer::add_grant(memory, connection, std::move(table), options));
  }
  // As for a region, a request that waits for the worker lock keeps only the state alive.
  return detail::HandleAccess::handle_from<Grant>(
      {state.get(), [state](GrantState* /*last*/) { transfer::let_go(*state); }});
}

RegionHandle Grant::handle() const {
  return transfer::handle_for(state_of<GrantState>(state_).granted->description().id);
}

Grant::executor_type Grant::get_executor() const { return state_of<GrantState>(state_).executor; }

namespace detail {

void submit(RevokeDescriptor& descriptor, Request& request) {
  const auto& state = static_cast<GrantState&>(*descriptor.target);
  state.revoke();
  if (state.granted->has_ended()) return state.engine.complete(request);
  state.granted->await_end(request, descriptor.options.timeout);
}

std::string describe(const RevokeDescriptor& /*descriptor*/) { return "revoke"; }

HALYARD_INSTANTIATE(RevokeDescriptor);

}  // namespace detail
}  // namespace halyard

// `RemoteRegion`, the initiator's handle, and the choice of its transfer path.

#include "transfer/remote.hpp"

#include <utility>

#include "core/explained.hpp"
#include "core/text.hpp"
#include "transfer/peer.hpp"

namespace halyard {
namespace transfer {
namespace {

void map(Remote& remote) {
  const std::optional<GrantTerms>& terms = remote.region.grant;
  if (!terms) {
    remote.mapping = std::make_unique<Mapping>(remote.region);
    return;
  }
  if (terms->gate.size == 0)
    throw system_error{Error::out_of_memory, "the owner has no room to share the grant"};
  Peer* const peer = Peer::of(remote.connection);
  if (peer == nullptr) throw system_error{Error::peer_closed};
  remote.grant_mapping = std::make_unique<GrantMapping>(remote.region, *terms, peer->mappings());
}

/// Maps the region, or else returns why it cannot.
std::string try_to_map(Remote& remote) {
  const Transport transport = remote.connection.transport();
  // A grant tells only a peer on the same host where its region lies.
  const bool is_hidden = remote.region.grant && transport != Transport::shared_memory;
  if (remote.region.segment.size == 0 && !is_hidden)
    return "only an allocated region of shared memory can be mapped";
  if (transport != Transport::shared_memory)
    return concat("its owner is reached over ", to_string(transport));
  const error_code error = attempt([&] { map(remote); });
  return error ? error.message() : "";
}

std::string obstacle_to_direct(messaging::Connection& connection, const Description& region) {
  if (region.kind == MemoryKind::managed) return "managed memory is staged";
  if (region.kind == MemoryKind::device) {
    return connection.device_obstacle().empty()
               ? ""
               : "device memory is staged because " + connection.device_obstacle();
  }
  return connection.channel().sender().has_zero_copy() ? "" : "the connection has no RDMA";
}

}  // namespace

Remote::Remote(messaging::Connection& its_connection, const Description& described, RdmaKey its_key,
               const std::string& no_rdma, std::optional<TransferPath> wanted)
    : Handle{its_connection.engine()},
      connection{its_connection},
      endpoint{detail::HandleAccess::endpoint_for(its_connection)},
      region{described},
      copies_only{wanted == TransferPath::messages},
      key{std::move(its_key)} {
  for (const TransferPath faster :
       {TransferPath::mapped, TransferPath::rdma, TransferPath::direct}) {
    if (wanted.value_or(faster) != faster) continue;
    std::string reason = no_rdma;
    if (faster == TransferPath::mapped) reason = try_to_map(*this);
    if (faster == TransferPath::direct) reason = obstacle_to_direct(connection, region);
    if (reason.empty()) {
      path = faster;
      return;
    }
    obstacle += concat(obstacle.empty() ? "" : "; ", "not ", to_string(faster), ": ", reason);
    if (wanted) throw system_error{Error::path_unavailable, "the path is " + obstacle};
  }
}

void Remote::require_writable() const {
  if (region.read_only) throw system_error{Error::read_only};
}

}  // namespace transfer

using messaging::state_of;
using transfer::Remote;

std::uint64_t RemoteRegion::size() const { return state_of<Remote>(state_).region.size; }
MemoryKind RemoteRegion::kind() const { return state_of<Remote>(state_).region.kind; }
bool RemoteRegion::is_read_only() const { return state_of<Remote>(state_).region.read_only; }
TransferPath RemoteRegion::path() const { return state_of<Remote>(state_).path; }
Endpoint RemoteRegion::endpoint() const { return state_of<Remote>(state_).endpoint; }

RemoteRegion::executor_type RemoteRegion::get_executor() const {
  return state_of<Remote>(state_).executor;
}

std::string RemoteRegion::describe() const {
  const auto& remote = state_of<Remote>(state_);
  return concat(size(), is_read_only() ? " read-only" : "", " bytes of ", to_string(kind()),
                " memory", remote.region.grant ? " granted" : "", " at ",
                remote.connection.peer_address(), ", by the path '", to_string(path()), "'",
                remote.obstacle.empty() ? "" : " (" + remote.obstacle + ')');
}

detail::Object* detail::OpenDescriptor::target_of(const Endpoint& owner) {
  return HandleAccess::state_of(owner);
}

}  // namespace halyard

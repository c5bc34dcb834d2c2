// The initiator's handle, the choice of its path, and its requests' way into the worker.

#include "transfer/remote.hpp"

#include "core/explained.hpp"
#include "core/text.hpp"
#include "messaging/requests.hpp"

namespace halyard {
namespace transfer {
namespace {

std::string obstacle_to_mapping(const messaging::Connection& connection,
                                const Description& region) {
  if (region.segment.size == 0) return "only an allocated region of shared memory can be mapped";
  if (connection.transport() == Transport::shared_memory) return {};
  return concat("its owner is reached over ", to_string(connection.transport()));
}

std::string obstacle_to_direct(messaging::Connection& connection, const Description& region) {
  if (region.kind == MemoryKind::managed) return "managed memory is staged";
  if (region.kind == MemoryKind::device) {
    return connection.device_obstacle().empty()
               ? ""
               : "device memory is staged because " + connection.device_obstacle();
  }
  return connection.channel().sender().may_lend() ? "" : "the connection has no RDMA";
}

}  // namespace

Remote::Remote(messaging::Connection& joined, const Description& described,
               std::optional<TransferPath> wanted)
    : Handle{joined.engine()},
      connection{joined},
      endpoint{detail::Access::endpoint_for(joined)},
      region{described},
      copies_only{wanted == TransferPath::messages} {
  for (const TransferPath faster : {TransferPath::mapped, TransferPath::direct}) {
    if (wanted.value_or(faster) != faster) continue;
    const bool maps = faster == TransferPath::mapped;
    std::string reason =
        maps ? obstacle_to_mapping(joined, region) : obstacle_to_direct(joined, region);
    if (maps && reason.empty()) {
      if (const error_code error = attempt([&] { mapping = std::make_unique<Mapping>(region); }))
        reason = error.message();
    }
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
                " memory at ", remote.connection.peer_address(), ", by the path '",
                to_string(path()), "'",
                remote.obstacle.empty() ? "" : " (" + remote.obstacle + ')');
}

namespace detail {

Object* OpenRequest::target_of(const Endpoint& owner) { return Access::state_of(owner); }

// NOLINTBEGIN(misc-use-anonymous-namespace): argument-dependent look-up does not enter one
static void begin_request(OpenRequest& request, CompletionOf<RemoteRegion>& completion,
                          std::string* /*explanation*/) {
  transfer::begin(request, completion);
}

static void begin_request(TransferRequest& request, Completion& completion,
                          std::string* /*explanation*/) {
  transfer::begin(request, completion);
}

static void begin_request(AtomicRequest& request, CompletionOf<std::uint64_t>& completion,
                          std::string* /*explanation*/) {
  transfer::begin(request, completion);
}

static bool run_outside_gate(TransferRequest& request, Completion& completion) {
  if (!Remote::of(*request.target).mapping) return false;
  completion.error = attempt([&] { transfer::copy_through_mapping(request); });
  return completion.error || !request.options.notify;
}

static bool run_outside_gate(AtomicRequest& request, CompletionOf<std::uint64_t>& completion) {
  if (!Remote::of(*request.target).mapping) return false;
  completion.error = attempt([&] { completion.result = transfer::apply_through_mapping(request); });
  return true;
}

static std::string describe(const OpenRequest& request) {
  const auto* name = std::get_if<std::string>(&request.region);
  return concat("open of ",
                name == nullptr ? "a region" : "the region '" + name->substr(0, 80) + "'", " at ",
                messaging::connection_of(*request.target).peer_address());
}

static std::string describe(const TransferRequest& request) {
  return concat(request.writes ? "write to" : "read from", " a region at ",
                Remote::of(*request.target).connection.peer_address());
}

static std::string describe(const AtomicRequest& request) {
  return concat(request.expected ? "compare_swap" : "fetch_add", " at offset ", request.offset,
                " of a region at ", Remote::of(*request.target).connection.peer_address());
}
// NOLINTEND(misc-use-anonymous-namespace)

HALYARD_INSTANTIATE(OpenRequest);
HALYARD_INSTANTIATE(TransferRequest);
HALYARD_INSTANTIATE(AtomicRequest);

}  // namespace detail
}  // namespace halyard

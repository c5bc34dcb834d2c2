#include "transport/ucx/worker_pool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/text.hpp"
#include "net/locality.hpp"
#include "net/socket.hpp"
#include "transport/ucx/process_hooks.hpp"

namespace halyard::ucx {
namespace {

// UCX remembers every peer that a worker has met, so a busy listener's is replaced in time.
constexpr std::size_t kPeersPerWorker = 1024;

constexpr const char* kLoopback = "127.0.0.1";

// UCX aborts the process if it runs out of file descriptors at the wrong point of making a worker.
// Free ones are counted and not opened, because opening them could make other threads run out.
void require_spare_descriptors() {
  constexpr int needed = 32;
  int spare = 0;
  for (int number = ::getdtablesize() - 1; number >= 0 && spare < needed; --number) {
    spare += ::fcntl(number, F_GETFD) < 0 ? 1 : 0;
  }
  if (spare == needed) return;
  throw system_error{EMFILE, boost::system::system_category(),
                     concat("UCX needs ", needed, " free descriptors; see ulimit -n")};
}

// Given a range with no free port, UCX would try for ever.
void require_free_tcp_port(const Settings& settings, const std::string& host) {
  const std::string range = user_setting(settings, "TCP_PORT_RANGE");
  std::istringstream text = text_reader(range);
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  char dash = 0;
  if (!(text >> first >> dash >> last) || first == 0) return;
  for (unsigned port = first; port <= last; ++port) {
    const auto addresses =
        resolve({.host = host, .port = static_cast<std::uint16_t>(port)}, Lookup::numeric_only);
    if (addresses.empty() || Socket::can_bind(addresses.front())) return;
  }
  throw system_error{Error::transport_failure, concat("every port of UCX_TCP_PORT_RANGE=", range,
                                                      " is in use or was within the last minute")};
}

// The interface that a connected socket uses is known to reach the peer.
Path path_between(const SocketAddress& local, const SocketAddress& remote) {
  if (local.is_loopback() || local.host() == remote.host())
    return {.interface = "lo", .loopback = true};
  return {.interface = interface_with(local), .ipv6 = local.family() == AF_INET6};
}

bool is_gone(const std::shared_ptr<Worker>& worker) { return !worker || worker->destroyed(); }

void drain(const std::shared_ptr<Worker>& worker) {
  constexpr int most_polls = 256;
  for (int polls = 0; worker && polls < most_polls && worker->poll() != 0; ++polls) worker->touch();
}

}  // namespace

std::string WorkerPool::limit_obstacle() {
  std::erase_if(local_, [](const auto& worker) { return worker.expired(); });
  const std::uint64_t cap = contexts_.settings().shared_memory_peers;
  if (local_.size() < cap) return {};
  return concat("a worker is at its limit of ", cap, " (HALYARD_SHARED_MEMORY_PEERS)");
}

std::string WorkerPool::shared_memory_obstacle() {
  if (std::string limit = limit_obstacle();
      !limit.empty() && (!serves_job() || contexts_.settings().shared_memory_peers == 0))
    return limit;
  if (!segments_are_private()) return "UCX's segments cannot be closed to other users";
  return ucx::shared_memory_obstacle(contexts_.settings());
}

std::shared_ptr<Worker> WorkerPool::for_shared_memory() {
  require_spare_descriptors();
  // The user's list may give this worker TCP too.
  if (contexts_.settings().transport == TransportChoice::ucx &&
      !user_setting(contexts_.settings(), "TLS").empty())
    require_free_tcp_port(contexts_.settings(), kLoopback);
  auto worker = std::make_shared<Worker>(loop_, contexts_.context_for(Path{}));
  local_.push_back(worker);
  worker->expect_peer();
  return worker;
}

std::shared_ptr<Worker> WorkerPool::for_network(const SocketAddress& local,
                                                const SocketAddress& remote,
                                                std::optional<std::uint64_t> listeners_worker) {
  Path path = path_between(local, remote);
  if (!path.loopback && !rdma_devices().empty()) path.job = job_;
  return for_path(path, path.loopback ? kLoopback : local.host(), listeners_worker);
}

// UCX pairs the endpoints between two workers by counting them, and one failed or overtaken
// handshake would pair all later ones wrongly. So clients and listeners use different workers, and
// a client takes one that is new to the listener's, or whose handshakes with it have all succeeded.
std::shared_ptr<Worker> WorkerPool::for_path(const Path& path, const std::string& host,
                                             std::optional<std::uint64_t> listeners_worker) {
  require_spare_descriptors();
  std::erase_if(shared_, [](const Shared& shared) {
    return is_gone(shared.worker.lock()) || shared.peers >= kPeersPerWorker;
  });
  const bool outgoing = listeners_worker.has_value() && !serves_job();
  const std::uint64_t listener = listeners_worker.value_or(0);
  auto found = std::ranges::find_if(shared_, [&](const Shared& shared) {
    return shared.path == path && shared.outgoing == outgoing &&
           !(outgoing && shared.met.contains(listener));
  });

  auto worker = found == shared_.end() ? nullptr : found->worker.lock();
  if (worker == nullptr) {
    if (!path.only_rdma) require_free_tcp_port(contexts_.settings(), host);
    worker = std::make_shared<Worker>(loop_, contexts_.context_for(path));
    for (Shared& older : shared_) {
      if (older.path == path && older.outgoing == outgoing) older.kept = nullptr;
    }
    found = shared_.insert(found, {.worker = worker, .path = path, .outgoing = outgoing});
    if (path.only_rdma && !serves_job()) found->kept = worker;
  }
  ++found->peers;
  if (outgoing) found->met.insert(listener);
  return worker;
}

void WorkerPool::note_paired(const Worker& own, std::uint64_t listeners_worker) {
  for (Shared& shared : shared_) {
    if (shared.worker.lock().get() == &own) shared.met.erase(listeners_worker);
  }
}

void WorkerPool::catch_up() {
  // A copy, because a frame can make a rank open CUDA IPC to another.
  for (const auto& worker : std::vector{local_}) drain(worker.lock());
  for (const Shared& shared : shared_) drain(shared.worker.lock());
}

}  // namespace halyard::ucx

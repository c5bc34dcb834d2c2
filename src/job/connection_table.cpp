#include "job/connection_table.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "core/explained.hpp"
#include "core/random.hpp"
#include "job/connection_peer.hpp"
#include "messaging/handles.hpp"
#include "transport/socket/link.hpp"
#include "transport/ucx/link.hpp"

namespace halyard::job {

ConnectionTable::ConnectionTable(messaging::Engine& engine, Owner& owner,
                                 const std::vector<PeerInfo>& peer_infos,
                                 const std::vector<WireUp::Neighbour>& neighbours, WireUp& wire_up)
    : engine_{engine},
      owner_{owner},
      rank_{wire_up.rank},
      peer_infos_{peer_infos},
      neighbours_{neighbours},
      address_book_{std::move(wire_up.address_book)},
      keep_alives_{engine.poller(), engine.settings().peer_timeout, peer_infos.size()},
      ucx_workers_{engine.loop(), engine.runtime(), {peer_infos.size(), neighbours.size()}},
      open_(peer_infos.size()),
      side_ports_{std::move(wire_up.side_ports)},
      connector_{engine, ucx_workers_, *this, address_book_, peer_infos.size(), wire_up} {
  // By edges, because a client that cannot be accepted would make the loop spin.
  for (const int descriptor : side_ports_.descriptors()) {
    if (descriptor < 0) continue;
    side_notes_.emplace_back(engine.poller(), [this] { read_side_notes(); })
        .start(descriptor, EPOLLIN | EPOLLET);
  }
  if (std::ranges::none_of(neighbours, &WireUp::Neighbour::has_queue)) return;
  queues_ = std::make_shared<LocalQueues>(engine, ucx_workers_, neighbours,
                                          peer_info(rank_).local_rank, std::move(wire_up.queues),
                                          [this](int caller) { connect(caller); });
}

ConnectionTable::~ConnectionTable() = default;

ConnectionTable::Peer& ConnectionTable::peer(int rank) {
  auto& found = peers_[rank];
  if (found == nullptr) found = std::make_unique<Peer>(*this, rank);
  return *found;
}

bool ConnectionTable::is_in_touch(int rank) const {
  if (connection_to(rank) != nullptr) return true;
  const Peer::State state = peers_.contains(rank) ? peers_.at(rank)->state : Peer::State::idle;
  return state == Peer::State::connecting || state == Peer::State::in_doubt;
}

// A quarter of the limit, because as many ranks may dial this one, and the program needs the rest.
int ConnectionTable::room_for_watching() const {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const auto used =
      std::ranges::count_if(peers_, [this](const auto& entry) { return is_in_touch(entry.first); });
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur / 4, peer_infos_.size())) -
         static_cast<int>(used);
}

[[gnu::noinline]] void ConnectionTable::connect(int rank) {
  Peer& other = peer(rank);
  if (other.state != Peer::State::idle || !connects_) return;
  if (has_said_goodbye(rank)) return end(other, Ending::left, {});
  other.state = Peer::State::connecting;
  if (has_queue_to(rank)) return connect_by_queue(other);
  rank == rank_ ? connect_to_self(other) : connector_.dial(rank);
}

bool ConnectionTable::has_queue_to(int rank) const {
  return is_neighbour(rank) &&
         neighbours_[static_cast<std::size_t>(peer_info(rank).local_rank)].has_queue;
}

void ConnectionTable::connect_by_queue(Peer& other) try {
  on_open(other.rank, queues_->connect(peer_info(other.rank).local_rank));
} catch (const system_error& error) {
  end(other, Ending::own_fault, "connecting: " + explained(error).message());
}

void ConnectionTable::connect(int rank, Waiter& waiter) {
  if (Connection* open = connection_to(rank)) return waiter.on_connection(open);
  if (!connects_ || peer(rank).state == Peer::State::ended) return waiter.on_connection(nullptr);
  peer(rank).waiters.push_back(waiter);
  connect(rank);
}

void ConnectionTable::connect_to_self(Peer& self) try {
  std::string obstacle = ucx_workers_.shared_memory_obstacle();
  std::shared_ptr<ucx::Worker> worker;
  if (obstacle.empty()) {
    if (const error_code error = attempt([&] { worker = ucx_workers_.for_shared_memory(); }))
      obstacle = error.message();
  }
  const Settings& settings = engine_.settings();
  if (worker == nullptr && settings.transport == TransportChoice::ucx) {
    const SocketAddress here = SocketAddress::local({});
    worker = ucx_workers_.for_network(here, here, {});
  }
  std::unique_ptr<transport::Link> link;
  if (worker != nullptr) {
    link = std::make_unique<ucx::Link>(worker, worker->address(), settings);
  } else {
    link = std::make_unique<sockets::Link>(engine_.socket_links(), SecureSocket::to_itself(),
                                           settings);
  }
  const std::uint64_t token = random_token();
  const auto connection = std::make_shared<Connection>(
      engine_, std::move(link),
      Connection::Terms{.peer_address = "this process",
                        .remarks = obstacle.empty() ? "" : "no shared memory because " + obstacle,
                        .our_token = token,
                        .peer_token = token,
                        .peer_credit = settings.credit_bytes,
                        .accepted = true,
                        .in_job = true});
  self.connection = connection.get();
  self.handle = detail::HandleAccess::endpoint_for(*connection);
  connection->start({}, [this, &self](const error_code& error) {
    if (error) return end(self, Ending::died, error.message());
    on_open(rank_, *self.connection);
  });
} catch (const system_error& error) {
  end(self, Ending::died, explained(error).message());
}

bool ConnectionTable::on_socket(int rank) {
  Peer& other = peer(rank);
  if (other.state == Peer::State::idle) other.state = Peer::State::connecting;
  return other.state == Peer::State::connecting;
}

void ConnectionTable::on_unconnected(int rank, Ending ending, const std::string& cause) {
  if (ending == Ending::unknown || ending == Ending::died) {
    read_side_notes();
    if (has_said_goodbye(rank)) ending = Ending::left;
  }
  end_after_inquest(peer(rank), ending, cause);
}

void ConnectionTable::on_connection_end(Peer& other, const error_code& error) {
  if (closed_) return;
  if (error == Error::device_failure) return end(other, Ending::severed, error.message());
  // An empty cause tells the owner that the fault is in the other rank's device.
  if (other.has_device_fault) return end(other, Ending::severed, {});
  read_side_notes();
  const bool left = !error || has_said_goodbye(other.rank);
  end_after_inquest(other, left ? Ending::left : Ending::died, error ? error.message() : "");
}

void ConnectionTable::on_open(int rank, Connection& connection) {
  connector_.stop(rank);
  Peer& other = peer(rank);
  // A handshake may finish between the rank's end and `run_deferred`.
  if (other.state == Peer::State::ended) return connection.abort();
  other.state = Peer::State::open;
  other.inquest = nullptr;
  other.connection = open_[static_cast<std::size_t>(rank)] = &connection;
  other.handle = detail::HandleAccess::endpoint_for(connection);
  if (!has_said_goodbye(rank)) keep_alives_.add(rank, peer_info(rank).node, connection);
  connection.lifeline().hear_notes([this, rank](std::uint32_t note) { on_note(rank, note); });
  for (const int dead : deaths_) {
    if (!is_neighbour(rank)) tell(rank, static_cast<std::uint32_t>(dead));
  }
  call_waiters(other, &connection);
  connection.channel().start_wait_for_end(other);
}

// May be called from inside the connection's own code, so the owner is told in `run_deferred`.
void ConnectionTable::end(Peer& peer, Ending ending, const std::string& cause) {
  if (std::exchange(peer.state, Peer::State::ended) == Peer::State::ended) return;
  open_[static_cast<std::size_t>(peer.rank)] = nullptr;
  keep_alives_.remove(peer.rank);
  peer.ending = ending;
  peer.cause = cause;
  ended_.push_back(&peer);
  engine_.loop().defer(*this);
}

void ConnectionTable::run_deferred() {
  for (auto& [witness, death] : std::exchange(reports_, {}))
    owner_.on_death(witness, std::move(death));
  for (Peer* ended : std::exchange(ended_, {})) {
    connector_.stop(ended->rank);
    if (ended->ending == Ending::left || !connects_) ended->inquest = nullptr;
    if (ended->inquest != nullptr) ended->inquest->withdraw_question();
    const bool knows_more = ended->connection != nullptr && ended->ending != Ending::severed &&
                            !ended->connection->failure().empty();
    owner_.on_ended(ended->rank, ended->ending,
                    knows_more ? ended->connection->failure() : ended->cause);
    call_waiters(*ended, nullptr);
  }
}

void ConnectionTable::call_waiters(Peer& peer, Connection* connection) {
  while (!peer.waiters.empty()) {
    Waiter& waiter = peer.waiters.front();
    peer.waiters.pop_front();
    waiter.on_connection(connection);
  }
}

void ConnectionTable::stop_connecting() {
  connects_ = false;
  if (queues_ != nullptr) queues_->links().close();
  connector_.close();
  for (const auto& [rank, other] : peers_) call_waiters(*other, nullptr);
}

void ConnectionTable::suspect(int rank) const {
  if (Connection* connection = connection_to(rank)) connection->departure().suspect_peer();
}

void ConnectionTable::close(bool patiently) {
  closed_ = true;
  leave_list<DeferredTask>(*this);
  stop_connecting();
  keep_alives_.clear();
  side_notes_.clear();
  side_ports_ = {};
  queues_ = nullptr;
  std::ranges::fill(open_, nullptr);
  for (const auto& [rank, other] : peers_) {
    other->state = Peer::State::ended;
    other->inquest = nullptr;
    if (other->connection == nullptr) continue;
    other->connection->lifeline().hear_notes(nullptr);
    if (!patiently) other->connection->departure().give_up_on_peer();
    std::exchange(other->connection, nullptr)->leave();  // The user may hold a handle too.
    other->handle = {};
  }
}

}  // namespace halyard::job

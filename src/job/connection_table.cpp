#include "job/connection_table.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "core/explained.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "job/note_courier.hpp"
#include "messaging/handles.hpp"
#include "transport/socket/link.hpp"
#include "transport/ucx/link.hpp"

namespace halyard::job {

using messaging::Lifeline;

// The number of datagrams is bounded because all ranks leave at about the same time, and the total
// would grow with the square of the job's size.
constexpr int kMostGoodbyeDatagrams = 1024;

/// The state of the connection to one rank. It is also the operation that waits for that
/// connection's end.
struct ConnectionTable::Peer final : protocol::WaitOperation {
  enum class State : std::uint8_t { idle, connecting, open, ended };

  Peer(ConnectionTable& its_connections, int its_rank)
      : connections{its_connections}, rank{its_rank} {}

  void finish(const error_code& error) override {
    if (connections.closed_) return;
    if (error == Error::device_failure)
      return connections.end(*this, Ending::severed, error.message());
    // An empty cause tells the owner that the fault is in the other rank's device.
    if (has_device_fault) return connections.end(*this, Ending::severed, {});
    connections.read_side_notes();
    const bool left = !error || connections.has_said_goodbye(rank);
    connections.end(*this, left ? Ending::left : Ending::died, error ? error.message() : "");
  }

  ConnectionTable& connections;
  int rank;
  State state = State::idle;
  bool has_device_fault = false;
  Ending ending{};
  std::string cause;
  List<Waiter, Waiter> waiters;
  Connection* connection = nullptr;
  Endpoint handle;
};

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
  queues_ = std::make_unique<LocalQueues>(engine, ucx_workers_, neighbours,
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
  return connection_to(rank) != nullptr ||
         (peers_.contains(rank) && peers_.at(rank)->state == Peer::State::connecting);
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
  end(peer(rank), ending, cause);
}

void ConnectionTable::on_open(int rank, Connection& connection) {
  connector_.stop(rank);
  Peer& other = peer(rank);
  other.state = Peer::State::open;
  other.connection = open_[static_cast<std::size_t>(rank)] = &connection;
  other.handle = detail::HandleAccess::endpoint_for(connection);
  if (!has_said_goodbye(rank)) keep_alives_.add(rank, peer_info(rank).node, connection);
  connection.lifeline().hear_notes([this, rank](std::uint32_t note) { on_note(rank, note); });
  call_waiters(other, &connection);
  connection.channel().start_wait_for_end(other);
}

bool ConnectionTable::read_side_notes() {
  std::vector<SidePorts::Note> notes;
  const bool has_read_all = side_ports_.read_notes(notes);
  for (const auto [from, note] : notes) on_note(from, note);
  return has_read_all;
}

void ConnectionTable::on_note(int from, std::uint32_t note) {
  if (note == Lifeline::kLastGoodbye) nodes_left_.insert(peer_info(from).node);
  if (Lifeline::is_goodbye(note)) {
    said_goodbye_.insert(from);
    keep_alives_.remove(from);  // The loss of a rank that is leaving would not count as a death.
    end_dials_to_leavers();
  }
  if (note == Lifeline::kDeviceFault) peer(from).has_device_fault = true;
  if (note >= peer_infos_.size() || reported_death_) return;
  reported_death_ = static_cast<int>(note);
  engine_.loop().defer(*this);
}

// A rank that leaves keeps its acceptor open for a while, but answers no call.
void ConnectionTable::end_dials_to_leavers() {
  for (const auto& [rank, other] : peers_) {
    if (other->state == Peer::State::connecting && has_said_goodbye(rank) &&
        !connector_.has_heard(rank))
      end(*other, Ending::left, {});
  }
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
  if (reported_death_) owner_.on_death(*reported_death_);
  for (Peer* ended : std::exchange(ended_, {})) {
    connector_.stop(ended->rank);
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

// A rank of this node learns from the node control block, so congestion does not matter.
bool ConnectionTable::is_congested(int rank) const {
  return !is_neighbour(rank) && connection_to(rank)->departure().is_lifeline_congested();
}

// A rank that lives may have ended the connection since the last poll, after a device's fault.
bool ConnectionTable::has_live_lifeline(int rank) {
  Connection* const connection = connection_to(rank);
  if (connection == nullptr) return false;
  connection->departure().read_lifeline();
  return !connection->lifeline().error() && !peer(rank).has_device_fault;
}

void ConnectionTable::send_datagram(int rank, std::uint32_t note) const {
  side_ports_.send_datagram(rank, address_book_.contact_for_notes(rank), note);
}

void ConnectionTable::tell_all(std::uint32_t note) {
  for (const auto& [rank, other] : peers_) {
    if (other->state != Peer::State::open) continue;
    if (is_congested(rank)) send_datagram(rank, note);
    other->connection->lifeline().send_note(note);
  }
  connector_.tell_all(note);
}

void ConnectionTable::spread_death(int rank) {
  accept_queues();
  tell_all(static_cast<std::uint32_t>(rank));
  stop_connecting();
  const std::string cause = concat("rank ", rank, " of the job died or cannot be reached");
  for (Connection* connection : open_) {
    if (connection == nullptr) continue;
    connection->catch_up(Connection::kPollsToDrain);
    connection->fail(explained(Error::peer_lost, cause), cause);
  }
}

// A datagram only lets a rank name the right cause at once. What decides between a leave and a
// crash goes by TCP.
void ConnectionTable::say_goodbye(bool is_last, bool is_patient) {
  const std::uint32_t note = is_last ? Lifeline::kLastGoodbye : Lifeline::kGoodbye;
  const auto ranks = static_cast<int>(peer_infos_.size());
  read_side_notes();
  std::vector<int> addressees;
  for (int step = 1; step < ranks; ++step) {
    const int other = (rank_ + step) % ranks;
    if (is_neighbour(other) || has_said_goodbye(other)) continue;
    const bool is_open = has_live_lifeline(other);
    if (!is_open && step <= kMostGoodbyeDatagrams) send_datagram(other, note);
    if (is_open ? is_congested(other) : is_last) addressees.push_back(other);
  }
  tell_all(note);
  keep_alives_.clear();
  if (addressees.empty()) return;
  if (const error_code error = attempt([&] { send_by_courier(addressees, note, is_patient); }))
    NoteCourier::log_failure(error);
}

void ConnectionTable::send_by_courier(std::vector<int>& ranks, std::uint32_t note,
                                      bool is_patient) {
  // The ranks that are in touch wait for it. Then the nodes take turns, since one may be silent.
  std::ranges::stable_sort(
      ranks, {}, [this](int rank) { return is_in_touch(rank) ? -1 : peer_info(rank).local_rank; });
  std::vector<NoteCourier::Parcel> parcels;
  std::vector<Socket> held;
  held.push_back(connector_.stop_accepting());
  for (const int rank : ranks) {
    parcels.push_back({address_book_.contact_for_notes(rank), side_ports_.encode(rank_, rank, note),
                       peer_info(rank).node});
    Connection* const connection = connection_to(rank);
    if (const Socket* socket =
            connection == nullptr ? nullptr : connection->lifeline().tcp_socket())
      std::ignore = attempt([&] { held.push_back(socket->duplicate()); });
  }
  // This frees the descriptors that the courier needs, in case the process has no others.
  side_notes_.clear();
  side_ports_ = {};
  engine_.resources().adopt(
      std::make_shared<NoteCourier>(engine_, std::move(parcels), std::move(held), is_patient));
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
    if (other->connection == nullptr) continue;
    other->connection->lifeline().hear_notes(nullptr);
    if (!patiently) other->connection->departure().give_up_on_peer();
    std::exchange(other->connection, nullptr)->leave();  // The user may hold a handle too.
    other->handle = {};
  }
}

}  // namespace halyard::job

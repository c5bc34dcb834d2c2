#include "job/connection_table.hpp"

#include <sys/epoll.h>

#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "job/hello.hpp"
#include "job/rank_dialer.hpp"
#include "messaging/handles.hpp"
#include "transport/socket/link.hpp"
#include "transport/ucx/link.hpp"

namespace halyard::job {

using messaging::Handshake;
using messaging::Lifeline;

// The acceptor holds this many callers beyond one for each rank, whose hello is late if it is busy.
constexpr std::size_t kMostStrangers = 64;

constexpr std::chrono::milliseconds kRedialPause{10};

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
    if (has_device_fault) return connections.end(*this, Ending::severed, {});
    connections.read_side_notes();
    const bool left = !error || connections.has_said_goodbye(rank);
    connections.end(*this, left ? Ending::left : Ending::died, error ? error.message() : "");
  }

  ConnectionTable& connections;
  int rank;
  State state = State::idle;
  int unacknowledged_dials = 0;
  bool has_device_fault = false;
  int quick_redials = 0;
  Clock::duration time_in_quick_drops{};
  Ending ending{};
  std::string cause;
  List<Waiter, Waiter> waiters;
  std::unique_ptr<RankDialer> dialer;
  std::vector<std::shared_ptr<Handshake>> handshakes;
  SecureSocket spare;
  SocketAddress spares_address;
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
      ucx_workers_{engine.loop(), engine.runtime(), ucx::WorkerPool::Peers::job},
      open_(peer_infos.size()),
      secret_{std::move(wire_up.secret)},
      side_ports_{std::move(wire_up.side_ports)},
      side_notes_{engine.poller(), [this] { read_side_notes(); }},
      local_acceptor_{accept_at(std::move(wire_up.local_listener))},
      acceptor_{accept_at(std::move(wire_up.listener))} {
  if (side_ports_.descriptor() >= 0) side_notes_.start(side_ports_.descriptor(), EPOLLIN);
  if (std::ranges::none_of(neighbours, &WireUp::Neighbour::has_queue)) return;
  queues_ = std::make_unique<LocalQueues>(engine, ucx_workers_, neighbours,
                                          peer_info(rank_).local_rank, std::move(wire_up.queues),
                                          [this](int caller) { connect(caller); });
}

ConnectionTable::~ConnectionTable() = default;

// Derived only when it is needed, so that a job on one host does not have to start OpenSSL.
const Psk& ConnectionTable::job_key() {
  if (!job_key_) {
    job_key_ = Psk::derive(secret_, "job");
    job_key_->source = "the job's key";
  }
  return *job_key_;
}

HelloAcceptor ConnectionTable::accept_at(Socket listener) {
  return {engine_.poller(),
          std::move(listener),
          [this](std::string_view id) { return id == job_key().id ? job_key_ : std::nullopt; },
          peer_infos_.size() + kMostStrangers,
          [this](HelloAcceptor::Caller& caller) { return read_hello(caller); },
          [this](const error_code& error, Clock::duration since) {
            if (since <= engine_.settings().connect_timeout) return;
            end(peer(rank_), Ending::own_fault, "accepting another rank: " + error.message());
          }};
}

bool ConnectionTable::read_hello(HelloAcceptor::Caller& caller) {
  Hello part{};
  error_code error;
  const std::size_t size =
      caller.socket.read(std::span{part}.first(part.size() - caller.received.size()), error);
  caller.received += ConstView{part.data(), size}.as_string();
  if (!error && caller.received.size() < part.size()) return false;
  if (const auto rank =
          decode_hello(ConstView{caller.received}.as_span(), rank_, peer_infos_.size())) {
    shake_hands(peer(*rank), std::move(caller.socket), caller.address);
  } else if (!error || error.category() == error_category()) {
    log(LogLevel::warn, "dropped ", caller.address.to_string(), ": it is no rank of this job",
        error ? "; " + error.message() : "");
  }
  return true;
}

ConnectionTable::Peer& ConnectionTable::peer(int rank) {
  auto& found = peers_[rank];
  if (found == nullptr) found = std::make_unique<Peer>(*this, rank);
  return *found;
}

bool ConnectionTable::is_in_touch(int rank) const {
  return connection_to(rank) != nullptr ||
         (peers_.contains(rank) && peers_.at(rank)->state == Peer::State::connecting);
}

[[gnu::noinline]] void ConnectionTable::connect(int rank) {
  Peer& other = peer(rank);
  if (other.state != Peer::State::idle || !connects_) return;
  other.state = Peer::State::connecting;
  if (has_queue_to(rank)) return connect_by_queue(other);
  rank == rank_ ? connect_to_self(other) : dial(other);
}

bool ConnectionTable::has_queue_to(int rank) const {
  return peer_info(rank).node == peer_info(rank_).node &&
         neighbours_[static_cast<std::size_t>(peer_info(rank).local_rank)].has_queue;
}

void ConnectionTable::connect_by_queue(Peer& other) try {
  on_open(other, queues_->connect(peer_info(other.rank).local_rank));
} catch (const system_error& error) {
  end(other, Ending::own_fault, "connecting: " + explained(error).message());
}

void ConnectionTable::dial(Peer& other, Clock::duration pause) {
  other.dialer = std::make_unique<RankDialer>(
      engine_.poller(), engine_.settings().connect_timeout, peer_info(other.rank), pause,
      [this, &other](const error_code& error, Socket socket, const SocketAddress& address) {
        other.dialer = nullptr;
        if (!error) return on_dialled(other, std::move(socket), address);
        end_unconnected(other, error, "connecting: " + error.message());
      });
}

void ConnectionTable::on_dialled(Peer& other, Socket socket, const SocketAddress& address) try {
  SecureSocket secure = address.is_local_name()
                            ? SecureSocket::local_client(std::move(socket))
                            : SecureSocket::client(std::move(socket), job_key());
  std::ignore = secure.write(encode_hello(rank_, other.rank));  // The handshake will notice.
  shake_hands(other, std::move(secure), address);
} catch (const system_error& error) {
  end_unconnected(other, error.code(), explained(error).message());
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
                        .peer_credit = engine_.settings().credit_bytes,
                        .accepted = true,
                        .in_job = true});
  self.connection = connection.get();
  self.handle = detail::HandleAccess::endpoint_for(*connection);
  connection->start({}, [this, &self](const error_code& error) {
    if (error) return end(self, Ending::died, error.message());
    on_open(self, *self.connection);
  });
} catch (const system_error& error) {
  end(self, Ending::died, explained(error).message());
}

void ConnectionTable::end_unconnected(Peer& peer, const error_code& error,
                                      const std::string& cause) {
  using boost::system::errc::errc_t;
  if (error == errc_t::too_many_files_open || error == errc_t::too_many_files_open_in_system)
    return end(peer, Ending::own_fault, cause);
  if (!is_refusal(error) && error != Error::peer_lost) return end(peer, Ending::died, cause);
  read_side_notes();
  end(peer, has_said_goodbye(peer.rank) ? Ending::left : Ending::unknown, cause);
}

// Both ranks may have dialled. The higher one then picks a socket by starting the handshake on it.
// It keeps the other socket open until the lower rank knows the choice, because that rank would
// take an earlier close for a death.
void ConnectionTable::shake_hands(Peer& peer, SecureSocket socket, const SocketAddress& address) {
  if (peer.state == Peer::State::open || peer.state == Peer::State::ended) return;
  peer.state = Peer::State::connecting;
  peer.dialer = nullptr;
  const bool picks = rank_ > peer.rank;
  if (picks && !peer.handshakes.empty()) {
    peer.spare = std::move(socket);
    peer.spares_address = address;
    return;
  }
  try {
    const auto& handshake = peer.handshakes.emplace_back(
        std::make_shared<Handshake>(engine_, ucx_workers_, std::move(socket), address,
                                    [this, &peer](Handshake& done, const auto& outcome) {
                                      on_handshake(peer, done, outcome);
                                    }));
    if (picks) return handshake->start_as_client({}, {});
    handshake->start_as_listener({}, {});
  } catch (const system_error& error) {
    end_unconnected(peer, error.code(), explained(error).message());
  }
}

void ConnectionTable::on_handshake(Peer& peer, Handshake& handshake,
                                   const Handshake::Outcome& outcome) {
  std::erase_if(peer.handshakes, [&](const auto& other) { return other.get() == &handshake; });
  if (!outcome.error) return on_open(peer, *outcome.connection);
  if (handshake.silent() && !peer.handshakes.empty()) return;
  if (should_redial(peer, handshake, outcome)) {
    if (peer.spare.is_open())
      return shake_hands(peer, std::exchange(peer.spare, {}), peer.spares_address);
    stop_connecting(peer);
    return dial(peer, kRedialPause);
  }
  if (outcome.is_unacknowledged) return end(peer, Ending::died, outcome.detail);
  // If whoever answers cannot prove the job's key, the rank has gone, and another has its port.
  end_unconnected(peer, outcome.is_trusted ? outcome.error : Error::peer_lost,
                  outcome.error.message() + "; " + outcome.detail);
}

// The peer's kernel drops a connection that found the accept queue full, and the peer drops one
// that has yet to prove the key when strangers crowd it. If the rank has gone, a dial is refused.
bool ConnectionTable::should_redial(Peer& peer, const Handshake& handshake,
                                    const Handshake::Outcome& outcome) {
  constexpr int most_quick_redials = 2;
  if (outcome.error != Error::peer_lost || handshake.has_heard() || !peer.handshakes.empty())
    return false;
  // One unacknowledged dial may mean that the peer's accept queue had just filled. Two cannot.
  if (outcome.is_unacknowledged && ++peer.unacknowledged_dials > 1) return false;
  const Clock::duration took = Clock::now() - handshake.started();
  if (took >= std::chrono::seconds{1}) return true;
  if (outcome.is_trusted) return ++peer.quick_redials <= most_quick_redials;
  peer.time_in_quick_drops += took + kRedialPause;
  return peer.time_in_quick_drops < engine_.settings().connect_timeout;
}

void ConnectionTable::on_open(Peer& peer, Connection& connection) {
  stop_connecting(peer);
  peer.state = Peer::State::open;
  peer.connection = open_[static_cast<std::size_t>(peer.rank)] = &connection;
  peer.handle = detail::HandleAccess::endpoint_for(connection);
  connection.lifeline().hear_notes([this, &peer](std::uint32_t note) { on_note(peer.rank, note); });
  call_waiters(peer, &connection);
  connection.channel().start_wait_for_end(peer);
}

void ConnectionTable::read_side_notes() {
  for (const auto [from, note] : side_ports_.read_notes()) on_note(from, note);
}

void ConnectionTable::on_note(int from, std::uint32_t note) {
  if (note == Lifeline::kGoodbye) said_goodbye_.insert(from);
  if (note == Lifeline::kDeviceFault) peer(from).has_device_fault = true;
  if (note >= peer_infos_.size() || reported_death_) return;
  reported_death_ = static_cast<int>(note);
  engine_.loop().defer(*this);
}

// May be called from inside the connection's own code, so the owner is told in `run_deferred`.
void ConnectionTable::end(Peer& peer, Ending ending, const std::string& cause) {
  if (std::exchange(peer.state, Peer::State::ended) == Peer::State::ended) return;
  open_[static_cast<std::size_t>(peer.rank)] = nullptr;
  peer.ending = ending;
  peer.cause = cause;
  ended_.push_back(&peer);
  engine_.loop().defer(*this);
}

void ConnectionTable::run_deferred() {
  if (reported_death_) owner_.on_death(*reported_death_);
  for (Peer* ended : std::exchange(ended_, {})) {
    stop_connecting(*ended);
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

void ConnectionTable::stop_connecting(Peer& peer) {
  peer.dialer = nullptr;
  for (const auto& handshake : std::exchange(peer.handshakes, {})) handshake->shut_down();
  peer.spare = {};
}

void ConnectionTable::stop_connecting() {
  connects_ = false;
  if (queues_ != nullptr) queues_->links().close();
  acceptor_.close();
  local_acceptor_.close();
  for (const auto& [rank, other] : peers_) {
    stop_connecting(*other);
    call_waiters(*other, nullptr);
  }
}

void ConnectionTable::tell_all(std::uint32_t note) {
  for (const auto& [rank, other] : peers_) {
    if (other->state == Peer::State::open) {
      // A rank of this node learns from the node control block.
      if (peer_info(rank).node != peer_info(rank_).node &&
          other->connection->is_lifeline_congested())
        side_ports_.send_note(rank, peer_info(rank), note);
      other->connection->lifeline().send_note(note);
    }
    for (const auto& handshake : other->handshakes) handshake->send_note(note);
  }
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

void ConnectionTable::say_goodbye() {
  // The number of datagrams is bounded because all ranks leave at about the same time, and the
  // total would grow with the square of the job's size.
  constexpr int most_datagrams = 1024;
  const auto ranks = static_cast<int>(peer_infos_.size());
  for (int step = 1; step < std::min(ranks, most_datagrams + 1); ++step) {
    const int other = (rank_ + step) % ranks;
    const bool has_ended = peers_.contains(other) && peers_.at(other)->state == Peer::State::ended;
    if (peer_info(other).node != peer_info(rank_).node && connection_to(other) == nullptr &&
        !has_ended && !has_said_goodbye(other)) {
      side_ports_.send_note(other, peer_info(other), Lifeline::kGoodbye);
    }
  }
  tell_all(Lifeline::kGoodbye);
}

void ConnectionTable::suspect(int rank) const {
  if (Connection* connection = connection_to(rank)) connection->suspect_peer();
}

void ConnectionTable::close(bool patiently) {
  closed_ = true;
  leave_list<DeferredTask>(*this);
  stop_connecting();
  side_notes_.stop();
  side_ports_ = {};
  queues_ = nullptr;
  std::ranges::fill(open_, nullptr);
  for (const auto& [rank, other] : peers_) {
    other->state = Peer::State::ended;
    if (other->connection == nullptr) continue;
    other->connection->lifeline().hear_notes(nullptr);
    if (!patiently) other->connection->give_up_on_peer();
    std::exchange(other->connection, nullptr)->leave();  // The user may hold a handle too.
    other->handle = {};
  }
}

}  // namespace halyard::job

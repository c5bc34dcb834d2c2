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
#include "transport/ucx/link.hpp"

namespace halyard::job {

using messaging::Handshake;
using messaging::Lifeline;

// The acceptor holds this many callers beyond one for each rank, whose hello is late if it is busy.
constexpr std::size_t kMostStrangers = 64;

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
    const bool left = !error || said_goodbye;
    connections.end(*this, left ? Ending::left : Ending::died, error ? error.message() : "");
  }

  ConnectionTable& connections;
  int rank;
  State state = State::idle;
  bool said_goodbye = false;
  bool has_device_fault = false;
  int quick_redials = 0;
  Ending ending{};
  std::string cause;
  List<Waiter, Waiter> waiters;
  std::unique_ptr<RankDialer> dialer;
  std::vector<std::shared_ptr<Handshake>> handshakes;
  Socket spare;
  Connection* connection = nullptr;
  Endpoint handle;
};

ConnectionTable::ConnectionTable(messaging::Engine& engine, Owner& owner, int rank,
                                 const std::vector<PeerInfo>& peer_infos, Socket listener,
                                 SidePorts side_ports)
    : engine_{engine},
      owner_{owner},
      rank_{rank},
      peer_infos_{peer_infos},
      ucx_workers_{engine.loop(), engine.runtime(), ucx::WorkerPool::Peers::job},
      open_(peer_infos.size()),
      side_ports_{std::move(side_ports)},
      farewells_{engine.poller(), [this] { read_farewells(); }},
      acceptor_{engine.poller(), std::move(listener), peer_infos.size() + kMostStrangers,
                [this](HelloAcceptor::Caller& caller) { return read_hello(caller); },
                [this](const error_code& error, Clock::duration since) {
                  if (since <= engine_.settings().connect_timeout) return;
                  end(peer(rank_), Ending::own_fault, "accepting another rank: " + error.message());
                }} {
  if (side_ports_.descriptor() >= 0) farewells_.start(side_ports_.descriptor(), EPOLLIN);
}

ConnectionTable::~ConnectionTable() = default;

bool ConnectionTable::read_hello(HelloAcceptor::Caller& caller) {
  Hello part{};
  error_code error;
  const std::size_t size =
      caller.socket.read(std::span{part}.first(part.size() - caller.received.size()), error);
  if (error) return true;
  caller.received += ConstView{part.data(), size}.as_string();
  if (caller.received.size() < part.size()) return false;

  const std::optional<int> rank = decode_hello(ConstView{caller.received}.as_span(),
                                               peer_info(rank_).secret, peer_infos_.size());
  if (!rank) {
    log(LogLevel::warn, "dropped ", caller.address.to_string(), ": it is no rank of this job");
  } else if (*rank != rank_) {
    shake_hands(peer(*rank), std::move(caller.socket), caller.address);
  }
  return true;
}

void ConnectionTable::read_farewells() {
  side_ports_.read_farewells(peer_info(rank_).secret, peer_infos_.size());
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

bool ConnectionTable::has_said_goodbye(int rank) const {
  return peers_.contains(rank) && peers_.at(rank)->said_goodbye;
}

[[gnu::noinline]] void ConnectionTable::connect(int rank) {
  Peer& other = peer(rank);
  if (other.state != Peer::State::idle || !connects_) return;
  other.state = Peer::State::connecting;
  rank == rank_ ? connect_to_self(other) : dial(other);
}

void ConnectionTable::dial(Peer& other) {
  other.dialer = std::make_unique<RankDialer>(
      engine_.poller(), engine_.settings().connect_timeout, peer_info(other.rank), rank_,
      [this, &other](const error_code& error, Socket socket, const SocketAddress& address) {
        other.dialer = nullptr;
        if (!error) return shake_hands(other, std::move(socket), address);
        end_unconnected(other, error, "connecting: " + error.message());
      });
}

void ConnectionTable::connect(int rank, Waiter& waiter) {
  if (Connection* open = connection_to(rank)) return waiter.on_connection(open);
  if (!connects_ || peer(rank).state == Peer::State::ended) return waiter.on_connection(nullptr);
  peer(rank).waiters.push_back(waiter);
  connect(rank);
}

void ConnectionTable::connect_to_self(Peer& self) try {
  const SocketAddress here = resolve({.host = "127.0.0.1"}, Lookup::numeric_only).at(0);
  std::string obstacle = ucx_workers_.shared_memory_obstacle();
  std::shared_ptr<ucx::Worker> worker;
  if (obstacle.empty()) {
    if (const error_code error = attempt([&] { worker = ucx_workers_.for_shared_memory(); }))
      obstacle = error.message();
  }
  if (worker == nullptr) worker = ucx_workers_.for_network(here, here, {});
  const std::uint64_t token = random_token();
  const auto connection = std::make_shared<Connection>(
      engine_, std::make_unique<ucx::Link>(worker, worker->address(), engine_.settings()),
      Connection::Terms{.peer_address = "this process",
                        .obstacle = obstacle,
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
  read_farewells();
  end(peer, side_ports_.has_farewell_from(peer.rank) ? Ending::left : Ending::unknown, cause);
}

// Both ranks may have dialled. The higher one then picks a socket by starting the handshake on it.
// It keeps the other socket open until the lower rank knows the choice, because that rank would
// take an earlier close for a death.
void ConnectionTable::shake_hands(Peer& peer, Socket socket, const SocketAddress& address) {
  if (peer.state == Peer::State::open || peer.state == Peer::State::ended) return;
  peer.state = Peer::State::connecting;
  peer.dialer = nullptr;
  const bool picks = rank_ > peer.rank;
  if (picks && !peer.handshakes.empty()) {
    peer.spare = std::move(socket);
    return;
  }
  try {
    const auto& handshake = peer.handshakes.emplace_back(
        std::make_shared<Handshake>(engine_, ucx_workers_, std::move(socket), address,
                                    [this, &peer](Handshake& done, const auto& outcome) {
                                      on_handshake(peer, done, outcome);
                                    }));
    if (picks) return handshake->start_as_client({});
    handshake->start_as_listener({});
  } catch (const system_error& error) {
    end_unconnected(peer, error.code(), explained(error).message());
  }
}

void ConnectionTable::on_handshake(Peer& peer, Handshake& handshake,
                                   const Handshake::Outcome& outcome) {
  std::erase_if(peer.handshakes, [&](const auto& other) { return other.get() == &handshake; });
  if (!outcome.error) return on_open(peer, *outcome.connection);
  if (handshake.silent() && !peer.handshakes.empty()) return;
  // The peer's kernel drops a connection that found the accept queue full, so dial again. If the
  // rank has gone, that dial is refused.
  constexpr int most_quick_redials = 2;
  const bool was_quick = Clock::now() - handshake.started() < std::chrono::seconds{1};
  if (outcome.error == Error::peer_lost && !handshake.has_heard() && peer.handshakes.empty() &&
      (!was_quick || ++peer.quick_redials <= most_quick_redials)) {
    stop_connecting(peer);
    return dial(peer);
  }
  end_unconnected(peer, outcome.error, outcome.error.message() + "; " + outcome.detail);
}

void ConnectionTable::on_open(Peer& peer, Connection& connection) {
  stop_connecting(peer);
  peer.state = Peer::State::open;
  peer.connection = open_[static_cast<std::size_t>(peer.rank)] = &connection;
  peer.handle = detail::HandleAccess::endpoint_for(connection);
  connection.lifeline().hear_notes([this, &peer](std::uint32_t note) {
    if (note == Lifeline::kGoodbye) peer.said_goodbye = true;
    if (note == Lifeline::kDeviceFault) peer.has_device_fault = true;
    if (note >= peer_infos_.size() || reported_death_) return;
    reported_death_ = static_cast<int>(note);
    engine_.loop().defer(*this);
  });
  call_waiters(peer, &connection);
  connection.channel().start_wait_for_end(peer);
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
  peer.spare = Socket{};
}

void ConnectionTable::stop_connecting() {
  connects_ = false;
  acceptor_.close();
  for (const auto& [rank, other] : peers_) {
    stop_connecting(*other);
    call_waiters(*other, nullptr);
  }
}

void ConnectionTable::tell_all(std::uint32_t note) {
  for (const auto& [rank, other] : peers_) {
    if (other->state == Peer::State::open) other->connection->lifeline().send_note(note);
    for (const auto& handshake : other->handshakes) handshake->send_note(note);
  }
}

void ConnectionTable::spread_death(int rank) {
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
  tell_all(Lifeline::kGoodbye);
  // The number of farewells is bounded because all ranks leave at about the same time, and the
  // total would grow with the square of the job's size.
  constexpr int most_farewells = 1024;
  const auto ranks = static_cast<int>(peer_infos_.size());
  for (int step = 1; step < std::min(ranks, most_farewells + 1); ++step) {
    const int other = (rank_ + step) % ranks;
    const bool has_ended = peers_.contains(other) && peers_.at(other)->state == Peer::State::ended;
    if (peer_info(other).node != peer_info(rank_).node && connection_to(other) == nullptr &&
        !has_ended && !side_ports_.has_farewell_from(other)) {
      side_ports_.say_farewell(peer_info(other), rank_);
    }
  }
}

void ConnectionTable::suspect(int rank) const {
  if (Connection* connection = connection_to(rank)) connection->suspect_peer();
}

void ConnectionTable::close(bool patiently) {
  closed_ = true;
  leave_list<DeferredTask>(*this);
  stop_connecting();
  farewells_.stop();
  side_ports_ = {};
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

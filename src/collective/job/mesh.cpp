#include "collective/job/mesh.hpp"

#include <utility>

#include "core/explained.hpp"
#include "core/text.hpp"
#include "messaging/handles.hpp"

namespace halyard::collective {

using messaging::Handshake;

/// As an operation, it waits for the end of its connection.
struct Mesh::Peer final : protocol::WaitOperation {
  enum class State : std::uint8_t { idle, connecting, open, ended };

  Peer(Mesh& its_mesh, int its_rank) : mesh{its_mesh}, rank{its_rank} {}

  void finish(const error_code& error) override {
    if (mesh.closed_) return;
    if (error == Error::device_failure) return mesh.end(*this, Ending::severed, error.message());
    if (has_device_fault) return mesh.end(*this, Ending::severed, {});
    const bool left = !error || said_goodbye;
    mesh.end(*this, left ? Ending::left : Ending::died, error ? error.message() : "");
  }

  Mesh& mesh;
  int rank;
  State state = State::idle;
  bool said_goodbye = false;
  bool has_device_fault = false;
  int quick_redials = 0;
  Ending ending{};
  std::string cause;
  List<Waiter, Waiter> waiters;
  std::shared_ptr<Dial> dial;
  std::vector<std::shared_ptr<Handshake>> handshakes;
  Socket spare;
  Connection* connection = nullptr;
  Endpoint handle;
};

Mesh::Mesh(messaging::Engine& engine, Owner& owner, int rank, const std::vector<Card>& cards,
           Socket listener, SidePorts side_ports)
    : engine_{engine},
      owner_{owner},
      rank_{rank},
      cards_{cards},
      ports_{engine.loop(), engine.runtime(), messaging::PortPool::Peers::job},
      open_(cards.size()),
      peers_(cards.size()),
      side_ports_{std::move(side_ports)},
      farewells_{engine.loop().poller(), [this] { read_farewells(); }},
      door_{engine,
            std::move(listener),
            cards[static_cast<std::size_t>(rank)].secret,
            static_cast<int>(cards.size()),
            [this](int caller, Socket socket, const SocketAddress& address) {
              if (caller != rank_) shake_hands(peer(caller), std::move(socket), address);
            },
            [this](const error_code& error) {
              end(peer(rank_), Ending::own_fault, "accepting another rank: " + error.message());
            }} {
  if (side_ports_.descriptor() >= 0) farewells_.start(side_ports_.descriptor(), EPOLLIN);
}

void Mesh::read_farewells() {
  side_ports_.read_farewells(cards_[static_cast<std::size_t>(rank_)].secret, cards_.size());
}

Mesh::~Mesh() = default;

Mesh::Peer& Mesh::peer(int rank) {
  auto& found = peers_[static_cast<std::size_t>(rank)];
  if (found == nullptr) found = std::make_unique<Peer>(*this, rank);
  return *found;
}

template <class Visitor>
void Mesh::for_each_peer(Visitor visit) {
  for (const auto& known : peers_) {
    if (known != nullptr) visit(*known);
  }
}

bool Mesh::is_in_touch(int rank) const {
  const auto& known = peers_[static_cast<std::size_t>(rank)];
  return known != nullptr &&
         (known->state == Peer::State::connecting || known->state == Peer::State::open);
}

bool Mesh::has_said_goodbye(int rank) const {
  const auto& known = peers_[static_cast<std::size_t>(rank)];
  return known != nullptr && known->said_goodbye;
}

[[gnu::noinline]] void Mesh::connect(int rank) {
  Peer& other = peer(rank);
  if (other.state != Peer::State::idle || !connects_) return;
  other.state = Peer::State::connecting;
  rank == rank_ ? connect_to_self(other) : dial(other);
}

void Mesh::dial(Peer& other) {
  other.dial = Dial::start(
      engine_, cards_[static_cast<std::size_t>(other.rank)], rank_,
      [this, &other](const error_code& error, Socket socket, const SocketAddress& address) {
        on_dialled(other, error, std::move(socket), address);
      });
}

void Mesh::connect(int rank, Waiter& waiter) {
  if (Connection* open = connection_to(rank)) return waiter.on_connection(open);
  if (!connects_ || peer(rank).state == Peer::State::ended) return waiter.on_connection(nullptr);
  peer(rank).waiters.push_back(waiter);
  connect(rank);
}

void Mesh::connect_to_self(Peer& self) try {
  const SocketAddress here = resolve({.host = "127.0.0.1"}, messaging::Lookup::numeric_only).at(0);
  std::string obstacle = ports_.shared_memory_obstacle();
  std::shared_ptr<messaging::Port> port;
  if (obstacle.empty()) {
    if (const error_code error = attempt([&] { port = ports_.for_shared_memory().port; }))
      obstacle = error.message();
  }
  if (port == nullptr) port = ports_.for_network(here, here, {}).port;
  const std::uint64_t token = messaging::random_token();
  const auto connection = std::make_shared<Connection>(
      engine_, Connection::Terms{.peer_address = "this process",
                                 .obstacle = obstacle,
                                 .port = port,
                                 .peer_ucx_address = port->worker().address(),
                                 .our_token = token,
                                 .peer_token = token,
                                 .peer_credit = engine_.settings().credit_bytes,
                                 .accepted = true,
                                 .in_job = true});
  self.connection = connection.get();
  self.handle = detail::Access::endpoint_for(*connection);
  connection->start({}, [this, &self](const error_code& error) {
    if (error) return end(self, Ending::died, error.message());
    on_open(self, *self.connection);
  });
} catch (const system_error& error) {
  end(self, Ending::died, explained(error).message());
}

void Mesh::on_dialled(Peer& peer, const error_code& error, Socket socket,
                      const SocketAddress& address) {
  peer.dial = nullptr;
  if (!error) return shake_hands(peer, std::move(socket), address);
  end_unconnected(peer, error, "connecting: " + error.message());
}

void Mesh::end_unconnected(Peer& peer, const error_code& error, const std::string& cause) {
  if (!is_refusal(error) && error != Error::peer_lost)
    return end(peer, is_own_shortage(error) ? Ending::own_fault : Ending::died, cause);
  read_farewells();
  end(peer, side_ports_.has_farewell_from(peer.rank) ? Ending::left : Ending::unknown, cause);
}

// Both may have dialled. The higher rank then picks a socket by speaking first, and keeps the other
// open until the lower one knows that, lest it take the close for a death.
void Mesh::shake_hands(Peer& peer, Socket socket, const SocketAddress& address) {
  if (peer.state == Peer::State::open || peer.state == Peer::State::ended) return;
  peer.state = Peer::State::connecting;
  if (peer.dial != nullptr) std::exchange(peer.dial, nullptr)->shut_down();
  const bool picks = rank_ > peer.rank;
  if (picks && !peer.handshakes.empty()) {
    peer.spare = std::move(socket);
    return;
  }
  try {
    const auto& handshake = peer.handshakes.emplace_back(
        std::make_shared<Handshake>(engine_, ports_, std::move(socket), address,
                                    [this, &peer](Handshake& done, const auto& outcome) {
                                      on_handshake(peer, done, outcome);
                                    }));
    if (picks) return handshake->start_as_client({});
    handshake->start_as_listener({});
  } catch (const system_error& error) {
    end_unconnected(peer, error.code(), explained(error).message());
  }
}

void Mesh::on_handshake(Peer& peer, Handshake& handshake, const Handshake::Outcome& outcome) {
  std::erase_if(peer.handshakes, [&](const auto& other) { return other.get() == &handshake; });
  if (!outcome.error) return on_open(peer, *outcome.connection);
  if (handshake.silent() && !peer.handshakes.empty()) return;
  // The kernel gives up a socket that a full queue has kept from being accepted. If the rank has
  // gone, the next dial is refused.
  constexpr int most_quick_redials = 2;
  const bool was_quick = messaging::Clock::now() - handshake.started() < std::chrono::seconds{1};
  if (outcome.error == Error::peer_lost && !handshake.has_heard() && peer.handshakes.empty() &&
      (!was_quick || ++peer.quick_redials <= most_quick_redials)) {
    stop_connecting(peer);
    return dial(peer);
  }
  end_unconnected(peer, outcome.error, outcome.error.message() + "; " + outcome.detail);
}

void Mesh::on_open(Peer& peer, Connection& connection) {
  stop_connecting(peer);
  peer.state = Peer::State::open;
  peer.connection = open_[static_cast<std::size_t>(peer.rank)] = &connection;
  peer.handle = detail::Access::endpoint_for(connection);
  connection.hear_notes([this, &peer](std::uint32_t note) {
    if (note == Connection::kGoodbye) peer.said_goodbye = true;
    if (note == Connection::kDeviceFault) peer.has_device_fault = true;
    if (note >= cards_.size() || reported_death_) return;
    reported_death_ = static_cast<int>(note);
    engine_.loop().request(*this);
  });
  call_waiters(peer, &connection);
  connection.channel().start_wait_for_end(peer);
}

// May be called in the middle of the connection's own work, so the rest waits for `serve`.
void Mesh::end(Peer& peer, Ending ending, const std::string& cause) {
  if (std::exchange(peer.state, Peer::State::ended) == Peer::State::ended) return;
  open_[static_cast<std::size_t>(peer.rank)] = nullptr;
  peer.ending = ending;
  peer.cause = cause;
  ended_.push_back(&peer);
  engine_.loop().request(*this);
}

void Mesh::serve() {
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

void Mesh::call_waiters(Peer& peer, Connection* connection) {
  while (!peer.waiters.empty()) {
    Waiter& waiter = peer.waiters.front();
    peer.waiters.pop_front();
    waiter.on_connection(connection);
  }
}

void Mesh::stop_connecting(Peer& peer) {
  if (peer.dial != nullptr) std::exchange(peer.dial, nullptr)->shut_down();
  for (const auto& handshake : std::exchange(peer.handshakes, {})) handshake->shut_down();
  peer.spare = Socket{};
}

void Mesh::stop_connecting() {
  connects_ = false;
  door_.close();
  for_each_peer([](Peer& other) {
    stop_connecting(other);
    call_waiters(other, nullptr);
  });
}

void Mesh::tell_all(std::uint32_t note) {
  for_each_peer([&](const Peer& other) {
    if (other.state == Peer::State::open) other.connection->send_note(note);
    for (const auto& handshake : other.handshakes) handshake->send_note(note);
  });
}

void Mesh::spread_death(int rank) {
  tell_all(static_cast<std::uint32_t>(rank));
  stop_connecting();
  for_each_peer([&](const Peer& other) {
    if (other.state != Peer::State::open) return;
    other.connection->catch_up(Connection::kPollsToDrain);

    const std::string cause = concat("rank ", rank, " of the job died or cannot be reached");
    other.connection->fail(explained(Error::peer_lost, cause), cause);
  });
}

void Mesh::say_goodbye() {
  tell_all(Connection::kGoodbye);
  // All ranks leave at about the same time, so this costs the square of their number.
  constexpr std::size_t most_farewells = 1024;
  const auto own = static_cast<std::size_t>(rank_);
  for (std::size_t step = 1; step < std::min(cards_.size(), most_farewells + 1); ++step) {
    const std::size_t other = (own + step) % cards_.size();
    const bool has_ended = peers_[other] != nullptr && peers_[other]->state == Peer::State::ended;
    if (cards_[other].node != cards_[own].node && open_[other] == nullptr && !has_ended &&
        !side_ports_.has_farewell_from(static_cast<int>(other))) {
      side_ports_.say_farewell(cards_[other], rank_);
    }
  }
}

void Mesh::suspect(int rank) const {
  if (Connection* connection = connection_to(rank)) connection->suspect_peer();
}

void Mesh::close(bool patiently) {
  closed_ = true;
  leave_list<Service>(*this);
  stop_connecting();
  farewells_.stop();
  side_ports_ = {};
  std::ranges::fill(open_, nullptr);
  for_each_peer([&](Peer& other) {
    other.state = Peer::State::ended;
    if (other.connection == nullptr) return;
    other.connection->hear_notes(nullptr);
    if (!patiently) other.connection->give_up_on_peer();
    std::exchange(other.connection, nullptr)->leave();  // The user may hold a handle too.
    other.handle = {};
  });
}

}  // namespace halyard::collective

#include "job/rank_connector.hpp"

#include <algorithm>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "job/hello.hpp"

namespace halyard::job {

// The acceptor holds this many callers beyond one for each rank, whose hello is late if it is busy.
constexpr std::size_t kMostStrangers = 64;

constexpr std::chrono::milliseconds kRedialPause{10};

RankConnector::RankConnector(messaging::Engine& engine, ucx::WorkerPool& ucx_workers, Owner& owner,
                             const AddressBook& address_book, std::size_t ranks, WireUp& wire_up)
    : engine_{engine},
      ucx_workers_{ucx_workers},
      owner_{owner},
      rank_{wire_up.rank},
      address_book_{address_book},
      ranks_{ranks},
      secret_{std::move(wire_up.secret)},
      local_acceptor_{accept_at(std::move(wire_up.local_listener))},
      acceptor_{accept_at(std::move(wire_up.listener))} {}

// Derived only when it is needed, so that a job on one host does not have to start OpenSSL.
const Psk& RankConnector::job_key() {
  if (!job_key_) {
    job_key_ = Psk::derive(secret_, "job");
    job_key_->source = "the job's key";
  }
  return *job_key_;
}

HelloAcceptor RankConnector::accept_at(Socket listener) {
  return {engine_.poller(),
          std::move(listener),
          [this](std::string_view id) { return id == job_key().id ? job_key_ : std::nullopt; },
          ranks_ + kMostStrangers,
          [this](HelloAcceptor::Caller& caller) { return read_hello(caller); },
          [this](const error_code& error, Clock::duration since) {
            if (since <= engine_.settings().connect_timeout) return;
            owner_.on_unconnected(rank_, Ending::own_fault,
                                  "accepting another rank: " + error.message());
          }};
}

bool RankConnector::read_hello(HelloAcceptor::Caller& caller) {
  Hello part{};
  error_code error;
  const std::size_t size =
      caller.socket.read(std::span{part}.first(part.size() - caller.received.size()), error);
  caller.received += ConstView{part.data(), size}.as_string();
  if (!error && caller.received.size() < part.size()) return false;
  if (const auto rank = decode_hello(ConstView{caller.received}.as_span(), rank_, ranks_)) {
    shake_hands(*rank, std::move(caller.socket), caller.address);
  } else if (!error || error.category() == error_category()) {
    log(LogLevel::warn, "dropped ", caller.address.to_string(), ": it is no rank of this job",
        error ? "; " + error.message() : "");
  }
  return true;
}

void RankConnector::dial(int rank, Clock::duration pause) {
  attempts_[rank].dialer = std::make_unique<RankDialer>(
      engine_.poller(), engine_.settings().connect_timeout, address_book_.contact(rank), pause,
      [this, rank](const error_code& error, Socket socket, const SocketAddress& address) {
        attempts_[rank].dialer = nullptr;
        if (!error) return on_dialled(rank, std::move(socket), address);
        fail(rank, error, "connecting: " + error.message());
      });
}

void RankConnector::on_dialled(int rank, Socket socket, const SocketAddress& address) try {
  SecureSocket secure = address.is_local_name()
                            ? SecureSocket::local_client(std::move(socket))
                            : SecureSocket::client(std::move(socket), job_key());
  std::ignore = secure.write(encode_hello(rank_, rank));  // The handshake will notice.
  shake_hands(rank, std::move(secure), address);
} catch (const system_error& error) {
  fail(rank, error.code(), explained(error).message());
}

void RankConnector::fail(int rank, const error_code& error, const std::string& cause) {
  if (lacks_descriptors(error)) return owner_.on_unconnected(rank, Ending::own_fault, cause);
  const bool has_gone = is_refusal(error) || error == Error::peer_lost;
  owner_.on_unconnected(rank, has_gone ? Ending::unknown : Ending::died, cause);
}

// Both ranks may have dialled. The higher one then picks a socket by starting the handshake on it.
// It keeps the other socket open until the lower rank knows the choice, because that rank would
// take an earlier close for a death.
void RankConnector::shake_hands(int rank, SecureSocket socket, const SocketAddress& address) {
  if (!owner_.on_socket(rank)) return;
  Attempt& attempt = attempts_[rank];
  attempt.dialer = nullptr;
  const bool picks = rank_ > rank;
  if (picks && !attempt.handshakes.empty()) {
    attempt.spare = std::move(socket);
    attempt.spares_address = address;
    return;
  }
  try {
    const auto& handshake = attempt.handshakes.emplace_back(std::make_shared<Handshake>(
        engine_, ucx_workers_, std::move(socket), address,
        [this, rank](Handshake& done, const auto& outcome) { on_handshake(rank, done, outcome); }));
    if (picks) return handshake->start_as_client({}, {});
    handshake->start_as_listener({}, {});
  } catch (const system_error& error) {
    fail(rank, error.code(), explained(error).message());
  }
}

void RankConnector::on_handshake(int rank, Handshake& handshake,
                                 const Handshake::Outcome& outcome) {
  Attempt& attempt = attempts_[rank];
  std::erase_if(attempt.handshakes, [&](const auto& other) { return other.get() == &handshake; });
  if (!outcome.error) return owner_.on_open(rank, *outcome.connection);
  if (handshake.silent() && !attempt.handshakes.empty()) return;
  if (should_redial(attempt, handshake, outcome)) {
    if (attempt.spare.is_open())
      return shake_hands(rank, std::exchange(attempt.spare, {}), attempt.spares_address);
    stop(rank);
    return dial(rank, kRedialPause);
  }
  if (outcome.is_unacknowledged) return owner_.on_unconnected(rank, Ending::died, outcome.detail);
  // If whoever answers cannot prove the job's key, the rank has gone, and another has its port.
  fail(rank, outcome.is_trusted ? outcome.error : Error::peer_lost,
       outcome.error.message() + "; " + outcome.detail);
}

// The peer's kernel drops a connection that found the accept queue full, and the peer drops one
// that has yet to prove the key when strangers crowd it. If the rank has gone, a dial is refused.
bool RankConnector::should_redial(Attempt& attempt, const Handshake& handshake,
                                  const Handshake::Outcome& outcome) const {
  constexpr int most_quick_redials = 2;
  if (outcome.error != Error::peer_lost || !attempt.handshakes.empty()) return false;
  // A rank that leaves in mid-handshake takes a new call until its goodbye has been delivered.
  if (handshake.has_heard())
    return !outcome.is_unacknowledged && !std::exchange(attempt.has_redialled_after_greeting, true);
  // One unacknowledged dial may mean that the peer's accept queue had just filled. Two cannot.
  if (outcome.is_unacknowledged && ++attempt.unacknowledged_dials > 1) return false;
  const Clock::duration took = Clock::now() - handshake.started();
  if (took >= std::chrono::seconds{1}) return true;
  if (outcome.is_trusted) return ++attempt.quick_redials <= most_quick_redials;
  attempt.time_in_quick_drops += took + kRedialPause;
  return attempt.time_in_quick_drops < engine_.settings().connect_timeout;
}

bool RankConnector::has_heard(int rank) const {
  const auto found = attempts_.find(rank);
  return found != attempts_.end() &&
         std::ranges::any_of(found->second.handshakes, &Handshake::has_heard);
}

void RankConnector::tell_all(std::uint32_t note) {
  for (const auto& [rank, attempt] : attempts_) {
    for (const auto& handshake : attempt.handshakes) handshake->send_note(note);
  }
}

void RankConnector::stop(int rank) {
  const auto found = attempts_.find(rank);
  if (found == attempts_.end()) return;
  Attempt& attempt = found->second;
  attempt.dialer = nullptr;
  for (const auto& handshake : std::exchange(attempt.handshakes, {})) handshake->shut_down();
  attempt.spare = {};
}

void RankConnector::close() {
  acceptor_.close();
  local_acceptor_.close();
  for (const auto& [rank, attempt] : attempts_) stop(rank);
}

}  // namespace halyard::job

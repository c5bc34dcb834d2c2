#include "messaging/handshake.hpp"

#include <sys/epoll.h>

#include <array>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "net/locality.hpp"
#include "transport/ucx/link.hpp"

namespace halyard::messaging {

void deny(const Socket& socket, const std::string& reason) {
  if (socket.write(
          protocol::encode({.step = protocol::Greeting::Step::denial, .obstacle = reason})))
    return;
  // Closing with unread bytes resets the connection, and the client might not see the reason.
  std::array<std::byte, 4096> unread{};
  error_code ignored;
  socket.read(unread, ignored);
}

Handshake::Handshake(Engine& engine, ucx::WorkerPool& ucx_workers, Socket socket,
                     const SocketAddress& peer, OnDone on_done)
    : engine_{engine},
      ucx_workers_{ucx_workers},
      socket_{std::move(socket)},
      watch_{engine.poller(), [this] { on_readable(); }},
      timer_{[this] { finish(timed_out(), timeout_reason()); }},
      peer_{peer},
      on_done_{std::move(on_done)},
      terms_{.peer_address = peer.to_string(),
             .our_token = random_token(),
             .in_job = ucx_workers.serves_job()} {}

void Handshake::begin(Step expected) {
  expected_ = expected;
  socket_.keep_alive(engine_.settings().peer_timeout);
  watch_.start(socket_.number(), EPOLLIN);
  engine_.resources().adopt(shared_from_this());
}

void Handshake::start_as_client(std::string obstacle) {
  terms_.obstacle = obstacle.empty() ? ucx_workers_.shared_memory_obstacle() : std::move(obstacle);
  say_hello();
  begin(Step::welcome);
}

void Handshake::say_hello() {
  write({.step = Step::hello,
         .token = terms_.our_token,
         .credit = engine_.settings().credit_bytes,
         .locality = locality(),
         .obstacle = terms_.obstacle});
}

void Handshake::start_as_listener(Timeout timeout) {
  terms_.accepted = true;
  begin(Step::hello);
  if (timeout.limited()) engine_.poller().start_timer(timer_, timeout.duration());
}

const char* Handshake::timeout_reason() const {
  if (connection_ == nullptr) return "the port is open, but the handshake did not finish";
  if (connection_->transport() == Transport::shared_memory) return "shared memory stayed silent";
  return "the handshake finished, but nothing came through UCX: is a firewall in its way?";
}

void Handshake::write(const Greeting& greeting) {
  if (const error_code error = socket_.write(encode(greeting))) {
    throw system_error{Error::peer_lost, "writing the handshake: " + error.message()};
  }
}

std::optional<protocol::Greeting> Handshake::read() {
  for (;;) {
    auto [error, missing, greeting] = protocol::decode_greeting(received_);
    if (error) throw system_error{error, "reading the handshake"};
    if (missing == 0) {
      received_.clear();
      return std::move(greeting);
    }
    const std::size_t known = received_.size();
    received_.resize(known + missing);
    received_.resize(known + socket_.read(std::span{received_}.subspan(known), error));
    if (error) throw system_error{Error::peer_lost, "reading the handshake: " + error.message()};
    if (received_.size() == known) return std::nullopt;
  }
}

void Handshake::on_readable() {
  try {
    const std::optional<Greeting> greeting = read();
    if (!greeting) return;
    if (greeting->step == Step::denial && !terms_.accepted) {
      return finish(Error::connection_denied, greeting->obstacle);
    }
    if (takes_shared_memory_back(*greeting)) expected_ = Step::hello;
    if (greeting->step != expected_) {
      return finish(Error::protocol_violation, "a step of the handshake came out of turn");
    }
    if (expected_ == Step::hello) return on_hello(*greeting);
    if (expected_ == Step::welcome) return on_welcome(*greeting);
    make_connection(greeting->ucx_address);
    start_connection();
  } catch (const system_error& error) {
    const std::string detail = detail_of(error);
    // A denial starts with our version, which is all that a client of another version can read.
    if (terms_.accepted && expected_ == Step::hello && error.code() != Error::protocol_violation) {
      deny(socket_, detail);
    }
    finish(error.code(), detail);
  }
}

bool Handshake::takes_shared_memory_back(const Greeting& greeting) const {
  return expected_ == Step::join && terms_.obstacle.empty() && greeting.step == Step::hello &&
         !greeting.obstacle.empty();
}

void Handshake::on_hello(const Greeting& hello) {
  terms_.peer_token = hello.token;
  terms_.peer_credit = hello.credit;
  std::string& obstacle = terms_.obstacle = locality_obstacle(locality(), hello.locality);
  if (obstacle.empty()) obstacle = hello.obstacle;
  if (obstacle.empty()) obstacle = ucx_workers_.shared_memory_obstacle();

  try {
    if (obstacle.empty()) ucx_worker_ = ucx_workers_.for_shared_memory();
  } catch (const system_error& error) {
    obstacle = "it failed on the listener's side: " + detail_of(error);
  }
  if (!obstacle.empty()) {
    ucx_worker_ = ucx_workers_.for_network(socket_.local_address(), peer_, std::nullopt);
  }

  write({.step = Step::welcome,
         .token = terms_.our_token,
         .credit = engine_.settings().credit_bytes,
         .worker = ucx_worker_->id,
         .obstacle = obstacle,
         .ucx_address = ucx_worker_->address()});
  expected_ = Step::join;
}

void Handshake::on_welcome(const Greeting& welcome) {
  terms_.peer_token = welcome.token;
  terms_.peer_credit = welcome.credit;

  tried_shared_memory_ = welcome.obstacle.empty();
  if (!tried_shared_memory_) {
    terms_.obstacle = welcome.obstacle;
    return join_over_network(welcome);
  }
  if (!terms_.obstacle.empty()) return finish(Error::transport_failure, terms_.obstacle);
  // Other connects may have used up the shared-memory peer limit since our hello.
  terms_.obstacle = ucx_workers_.shared_memory_obstacle();
  if (terms_.obstacle.empty()) join_in_shared_memory(welcome);
  if (!terms_.obstacle.empty()) say_hello();
}

void Handshake::join_in_shared_memory(const Greeting& welcome) {
  try {
    ucx_worker_ = ucx_workers_.for_shared_memory();
    make_connection(welcome.ucx_address);
  } catch (const system_error& error) {
    ucx_worker_ = nullptr;
    terms_.obstacle = "it failed on the client's side: " + detail_of(error);
    return;
  }
  // A failed write needs no handling here: the connection will find its lifeline broken.
  [[maybe_unused]] const error_code error = socket_.write(encode(join_greeting()));
  start_connection();
}

void Handshake::join_over_network(const Greeting& welcome) {
  ucx_worker_ = ucx_workers_.for_network(socket_.local_address(), peer_, welcome.worker);
  // Nothing is polled before the connection exists, so the listener's first frame cannot be missed.
  write(join_greeting());
  make_connection(welcome.ucx_address);
  start_connection();
}

protocol::Greeting Handshake::join_greeting() const {
  return {.step = Step::join, .ucx_address = ucx_worker_->address()};
}

void Handshake::make_connection(const std::string& ucx_address) {
  connection_ = std::make_shared<Connection>(
      engine_, std::make_unique<ucx::Link>(ucx_worker_, ucx_address, engine_.settings()), terms_);
}

void Handshake::start_connection() {
  watch_.stop();
  connection_->start(std::move(socket_), [this](const error_code& error) {
    finish(error, error ? connection_->failure() + "; " + timeout_reason() : std::string{});
  });
}

void Handshake::finish(const error_code& error, std::string detail) {
  const Outcome outcome{.error = error,
                        .detail = std::move(detail),
                        .tried_shared_memory = tried_shared_memory_,
                        .connection = error ? nullptr : std::exchange(connection_, nullptr),
                        .ucx_worker = ucx_worker_};
  const OnDone on_done = std::move(on_done_);
  shut_down();
  on_done(*this, outcome);
}

void Handshake::shut_down() {
  watch_.stop();
  timer_.stop_timer();
  socket_ = Socket{};
  ucx_worker_ = nullptr;
  if (const auto connection = std::exchange(connection_, nullptr)) {
    connection->abort();
    connection->leave();
  }
  engine_.resources().retire(*this);
}

}  // namespace halyard::messaging

#include "messaging/handshake.hpp"

#include <sys/epoll.h>

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "messaging/listening_port.hpp"
#include "net/locality.hpp"
#include "net/tcp.hpp"
#include "transport/socket/link.hpp"
#include "transport/ucx/link.hpp"

namespace halyard::messaging {
namespace {

std::uint64_t in_nanoseconds(Clock::time_point time) {
  return std::chrono::nanoseconds{time.time_since_epoch()}.count();
}

}  // namespace

Handshake::Handshake(Engine& engine, ucx::WorkerPool& ucx_workers, SecureSocket socket,
                     const SocketAddress& peer, OnDone on_done)
    : engine_{engine},
      ucx_workers_{ucx_workers},
      socket_{std::move(socket)},
      watch_{engine.poller(), [this] { on_readable(); }},
      timer_{[this] { on_timer(); }},
      peer_{peer},
      on_done_{std::move(on_done)},
      terms_{.peer_address = peer.to_string(),
             .our_token = random_token(),
             .in_job = ucx_workers.serves_job()} {}

void Handshake::begin(Step expected) {
  expected_ = expected;
  if (!socket_.is_local()) tcp::keep_alive(socket_.socket(), engine_.settings().peer_timeout);
  watch_.start(socket_.number(), EPOLLIN);
  engine_.resources().adopt(shared_from_this());
}

void Handshake::start_as_client(protocol::LinkOffer offer, std::string local_key) {
  offer_ = std::move(offer);
  local_key_ = std::move(local_key);
  say_hello();
  begin(Step::welcome);
}

void Handshake::start_as_listener(Timeout timeout, std::string local_key) {
  terms_.accepted = true;
  local_key_ = std::move(local_key);
  connected_ -= tcp::state_of(socket_.socket()).quiet_for;
  begin(Step::hello);
  if (timeout.limited()) engine_.poller().start_timer(timer_, timeout.duration());
}

// A stranger's time counts from when it entered the kernel's queue, so that no number of them can
// hold up a client behind them for longer than that.
Clock::time_point Handshake::place_held_until() const {
  if (has_heard() || socket_.is_trusted()) return started_ + kTimeToFinish;
  if (!socket_.has_named_key()) return connected_ + kTimeToSpeak;
  return std::max(connected_ + kTimeToFinish, started_ + kTimeToSpeak);
}

const char* Handshake::timeout_reason() const {
  if (connection_ == nullptr || link_ == LinkKind::socket)
    return "the port is open, but the handshake did not finish";
  if (link_ == LinkKind::shared_memory) return "shared memory stayed silent";
  if (link_ == LinkKind::rdma) return "RDMA stayed silent; UCX_TLS=tcp,sm does without it";
  return "the handshake finished, but nothing came through UCX: is a firewall in its way?";
}

void Handshake::on_timer() { finish(timed_out(), timeout_reason()); }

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
    is_unacknowledged_ = error == timed_out();
    if (error == Error::connection_denied) throw system_error{error, "its address is not admitted"};
    if (error.category() == error_category()) throw system_error{error};
    if (error) throw system_error{Error::peer_lost, "reading the handshake: " + error.message()};
    if (received_.size() == known) return std::nullopt;
  }
}

void Handshake::on_readable() {
  guarded([this] {
    if (const std::optional<Greeting> greeting = read()) on_greeting(*greeting);
  });
}

void Handshake::guarded(const std::function<void()>& step) {
  try {
    step();
  } catch (const system_error& error) {
    const std::string detail = detail_of(error);
    if (terms_.accepted && expected_ == Step::hello && has_heard())
      std::ignore = socket_.write(
          encode(Greeting{.step = error.code() == Error::overloaded ? Step::full : Step::denial,
                          .denial = detail}));
    finish(error.code(), detail);
  }
}

void Handshake::on_greeting(const Greeting& greeting) {
  if (greeting.step == Step::denial && !terms_.accepted)
    return finish(Error::connection_denied, greeting.denial);
  if (greeting.step == Step::full && !terms_.accepted)
    return finish(Error::overloaded, greeting.denial);
  if (terms_.accepted && link_ && greeting.step == Step::hello && !greeting.offer.has(*link_))
    expected_ = Step::hello;
  if (greeting.step == Step::wait && (expected_ == Step::ready || awaits_echo_))
    return on_wait(greeting);
  if (greeting.step != expected_ || expected_ == Step::wait)
    return finish(Error::protocol_violation, "a step of the handshake came out of turn");
  if (expected_ == Step::hello) return on_hello(greeting);
  if (expected_ == Step::welcome) return on_welcome(greeting);
  if (expected_ == Step::ready) return on_ready();
  terms_.shares_clock = greeting.time != 0;
  if (link_ == LinkKind::rdma) return start_trial_as_listener(greeting);
  make_connection(greeting.ucx_address);
  start_connection();
}

protocol::LinkOffer Handshake::own_offer() const {
  const Settings& settings = engine_.settings();
  protocol::LinkOffer offer;
  if (const std::string obstacle = ucx_workers_.shared_memory_obstacle(); !obstacle.empty())
    offer.withdraw(LinkKind::shared_memory, obstacle);
  if (settings.transport != TransportChoice::ucx) offer.withdraw(LinkKind::ucx_network);
  if (const std::string obstacle = engine_.runtime().rdma_obstacle(); !obstacle.empty())
    offer.withdraw(LinkKind::rdma, obstacle);
  if (!socket_.is_local() && !ucx::allows_tcp(settings)) offer.withdraw(LinkKind::socket);
  return offer;
}

void Handshake::say_hello() {
  offer_.narrow(own_offer());
  hello_sent_ = Clock::now();
  write({.step = Step::hello,
         .token = terms_.our_token,
         .credit = engine_.settings().credit_bytes,
         .offer = offer_,
         .encrypts = engine_.settings().encryption,
         .locality = locality(),
         .client_address = socket_.socket().local_address().to_string(),
         .local_key = local_key_});
}

void Handshake::on_hello(const Greeting& hello) {
  drop_connection();
  terms_.peer_token = hello.token;
  terms_.peer_credit = hello.credit;
  if (terms_.admission != nullptr && !terms_.admission->confirm())
    throw system_error{Error::overloaded, "the port has its max_clients"};
  const std::string here = locality();
  const bool shares_host = !host_of(here).empty() && host_of(here) == host_of(hello.locality);
  terms_.is_indirect = hello.client_address != peer_.to_string();
  const bool stays_on_host =
      socket_.is_local() || (share_loopback(here, hello.locality) && !terms_.is_indirect);
  encrypts_ = !stays_on_host && (hello.encrypts || engine_.settings().encryption);

  if (const std::string obstacle = locality_obstacle(here, hello.locality); !obstacle.empty())
    offer_.withdraw(LinkKind::shared_memory, obstacle);
  // Anyone could give UCX a forged address. With `ucx_network`, the user has accepted worse.
  if (socket_.proof().is_open) offer_.withdraw(LinkKind::rdma, "the key is the open one");
  offer_.narrow(hello.offer);
  offer_.narrow(own_offer());
  if (!terms_.in_job && !same_secret(hello.local_key, local_key_))
    offer_.withdraw(LinkKind::shared_memory,
                    "the client did not reach the listener's local socket");
  if (stays_on_host && offer_.has(LinkKind::socket)) {
    offer_.withdraw(LinkKind::rdma);
    offer_.no_rdma.clear();
  }

  link_ = choose_link();
  write({.step = Step::welcome,
         .token = terms_.our_token,
         .credit = engine_.settings().credit_bytes,
         .worker = ucx_worker_ == nullptr ? 0 : ucx_worker_->id,
         .time = shares_host ? in_nanoseconds(Clock::now()) : 0,
         .offer = offer_,
         .encrypts = encrypts_,
         .client_address = peer_.to_string(),
         .ucx_address = ucx_worker_ == nullptr ? "" : ucx_worker_->address()});
  expected_ = Step::join;
}

protocol::LinkKind Handshake::choose_link() {
  while (offer_.kinds != 0) {
    const LinkKind kind = offer_.best();
    try {
      prepare(kind, std::nullopt);
      return kind;
    } catch (const system_error& error) {
      if (kind == LinkKind::ucx_network || kind == LinkKind::socket) throw;
      offer_.withdraw(kind, "it failed on the listener's side: " + detail_of(error));
    }
  }
  throw system_error{Error::transport_failure,
                     concat("UCX_TLS excludes TCP, there is no shared memory because ",
                            offer_.no_shared_memory, ", and no RDMA because ", offer_.no_rdma)};
}

void Handshake::prepare(LinkKind kind, std::optional<std::uint64_t> listeners_worker) {
  ucx_worker_ = nullptr;
  has_tried_rdma_ |= kind == LinkKind::rdma;
  if (kind == LinkKind::socket) socket_links_ = engine_.socket_links();
  if (kind == LinkKind::shared_memory) ucx_worker_ = ucx_workers_.for_shared_memory();
  if (kind == LinkKind::rdma) ucx_worker_ = ucx_workers_.for_rdma(listeners_worker);
  if (kind == LinkKind::ucx_network)
    ucx_worker_ =
        ucx_workers_.for_network(socket_.socket().local_address(), peer_, listeners_worker);
}

void Handshake::on_welcome(const Greeting& welcome) {
  terms_.peer_token = welcome.token;
  terms_.peer_credit = welcome.credit;
  const LinkKind kind = welcome.offer.best();
  if (!offer_.has(kind)) return finish(Error::protocol_violation, "its link was not offered");
  encrypts_ = welcome.encrypts;
  terms_.is_indirect = welcome.client_address != socket_.socket().local_address().to_string();
  offer_.kinds &= welcome.offer.kinds;
  offer_.no_shared_memory = welcome.offer.no_shared_memory;
  offer_.no_rdma = welcome.offer.no_rdma;
  // Other connects may have used up the shared-memory peer limit since our hello.
  offer_.narrow(own_offer());
  if (!offer_.has(kind)) return say_hello();
  link_ = kind;
  try {
    join(welcome);
  } catch (const system_error& error) {
    if (kind == LinkKind::ucx_network || kind == LinkKind::socket) throw;
    ucx_worker_ = nullptr;
    offer_.withdraw(kind, "it failed on the client's side: " + detail_of(error));
    return say_hello();
  }
  kind == LinkKind::rdma ? start_trial_as_client() : start_connection();
}

void Handshake::join(const Greeting& welcome) {
  const LinkKind kind = welcome.offer.best();
  prepare(kind, listeners_worker_ = welcome.worker);
  // A time namespace, or a copy of a virtual machine, has the same boot id and another clock.
  terms_.shares_clock =
      in_nanoseconds(hello_sent_) <= welcome.time && welcome.time <= in_nanoseconds(Clock::now());
  const Greeting greeting{.step = Step::join,
                          .time = terms_.shares_clock ? welcome.time : 0,
                          .ucx_address = ucx_worker_ == nullptr ? "" : ucx_worker_->address()};
  if (kind == LinkKind::ucx_network || kind == LinkKind::socket) {
    // These have no fall-back, so the join goes first: the socket link takes the socket away.
    // Nothing is polled before the connection exists, so the listener's first frame is not missed.
    write(greeting);
    return make_connection(welcome.ucx_address);
  }
  make_connection(welcome.ucx_address);
  std::ignore = socket_.write(encode(greeting));  // The next read will find the socket broken.
}

std::string Handshake::remarks() const {
  const Psk& proof = socket_.proof();
  std::string text = proof.is_open ? "not authenticated" : "authenticated by " + proof.source;
  if (link_ == LinkKind::ucx_network) {
    text = "the handshake is " + text + ", but UCX's network is open to anyone, and not encrypted";
  } else if (link_ == LinkKind::rdma) {
    text += ", but RDMA is not encrypted";
  } else {
    text += link_ == LinkKind::socket && encrypts_ ? ", encrypted" : ", not encrypted";
  }
  if (link_ != LinkKind::shared_memory)
    text += "; no shared memory because " + offer_.no_shared_memory;
  if (link_ == LinkKind::socket && !offer_.no_rdma.empty())
    text += "; no RDMA because " + offer_.no_rdma;
  return text;
}

void Handshake::make_connection(const std::string& ucx_address) {
  if (ucx_address.empty() != (ucx_worker_ == nullptr))
    throw system_error{Error::protocol_violation, "a UCX address does not fit the chosen link"};
  terms_.identity = socket_.proof().identity;
  terms_.remarks = remarks();
  std::unique_ptr<transport::Link> link;
  if (ucx_worker_ != nullptr) {
    link = std::make_unique<ucx::Link>(ucx_worker_, ucx_address, engine_.settings());
  } else {
    if (has_tried_rdma_)
      log(LogLevel::warn, "using TCP to ", terms_.peer_address, ", and no RDMA because ",
          offer_.no_rdma);
    watch_.stop();
    if (!encrypts_) socket_.drop_encryption();
    link = std::make_unique<sockets::Link>(socket_links_, std::exchange(socket_, {}),
                                           engine_.settings());
  }
  connection_ = std::make_shared<Connection>(engine_, std::move(link), terms_);
}

void Handshake::start_connection() {
  watch_.stop();
  if (!encrypts_) socket_.drop_encryption();
  connection_->start(std::exchange(socket_, {}), [this](const error_code& error) {
    finish(error, error ? connection_->failure() + "; " + timeout_reason() : std::string{});
  });
}

void Handshake::drop_connection() {
  if (const auto connection = std::exchange(connection_, nullptr)) {
    connection->abort();
    connection->leave();
  }
}

void Handshake::finish(const error_code& error, std::string detail) {
  if (!error && link_ == LinkKind::rdma && !terms_.accepted)
    ucx_workers_.note_paired(*ucx_worker_, listeners_worker_);
  const Outcome outcome{.error = error,
                        .detail = std::move(detail),
                        .is_trusted = has_heard() || socket_.is_trusted(),
                        .is_unacknowledged = is_unacknowledged_,
                        .link = link_,
                        .connection = error ? nullptr : std::exchange(connection_, nullptr),
                        .ucx_worker = ucx_worker_};
  const OnDone on_done = std::move(on_done_);
  shut_down();
  on_done(*this, outcome);
}

void Handshake::shut_down() {
  watch_.stop();
  timer_.stop_timer();
  wait_timer_.stop_timer();
  socket_ = {};
  ucx_worker_ = nullptr;
  socket_links_ = nullptr;
  drop_connection();
  engine_.resources().retire(*this);
}

}  // namespace halyard::messaging

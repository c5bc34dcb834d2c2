// The connect operation: looks the name up, dials, finds the key, and runs the handshake.

#include <sys/epoll.h>

#include <optional>

#include "core/asio_errors.hpp"
#include "core/background.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "core/random.hpp"
#include "messaging/adapters.hpp"
#include "messaging/handshake.hpp"
#include "messaging/local_key.hpp"
#include "net/dialer.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {
namespace {

class Connector final : public Resource {
 public:
  Connector(detail::ConnectDescriptor& connect, Request& request)
      : engine_{connect.target->engine},
        address_{connect.address},
        key_{connect.options.key},
        waits_for_server_{connect.options.waits_for_server},
        last_failure_{connect.latest_failure != nullptr ? *connect.latest_failure : own_failure_},
        explanation_{request.waiter == Request::Waiter::thread ? &connect.explanation : nullptr},
        pending_{new DelegatedPending{engine_, request,
                                      connect.options.timeout.limited()
                                          ? connect.options.timeout
                                          : Timeout{engine_.settings().connect_timeout},
                                      [this](const error_code& reason) { cancel(reason); }}} {}

  void start() {
    std::optional<HostAndPort> parsed = parse_address(address_);
    if (!parsed) return fail(Error::bad_address, {});
    if (parsed->port == 0) return fail(Error::bad_address, "port 0 is only for listening");
    if (parsed->host.empty()) parsed->host = "localhost";
    guarded([&] {
      if (auto numeric = resolve(*parsed, Lookup::numeric_only); !numeric.empty())
        return dial(std::move(numeric));
      lookup_.emplace([address = *parsed] { return resolve(address, Lookup::may_block); });
      lookup_watch_.start(lookup_->descriptor(), EPOLLIN);
    });
  }

  void shut_down() override { give_up(aborted(), {}); }

 private:
  template <class Step>
  void guarded(Step step) try {
    step();
  } catch (const system_error& error) {
    if (error.code() != Error::bad_key) return fail(error.code(), detail_of(error));
    SecureSocket::report_no_key(socket_);
    fail(explained(error), {});
  }

  void cancel(const error_code& reason) {
    if (reason == timed_out() && !last_failure_.empty())
      return give_up(explained(reason, "timed out waiting for the server: " + last_failure_), {});
    if (lookup_) return give_up(reason, "while looking the name up");
    if (redial_.timer_runs()) return give_up(reason, "the listener hung up during the handshake");
    if (socket_.is_open())
      return give_up(reason, "the port is open, but the handshake did not finish");
    give_up(reason, handshake_ ? handshake_->timeout_reason() : "no answer");
  }

  void on_lookup() {
    if (!lookup_) return;
    lookup_watch_.stop();
    std::vector<SocketAddress> found = lookup_->result();
    lookup_.reset();
    found.empty() ? fail(host_not_found(), {}) : dial(std::move(found));
  }

  void dial(std::vector<SocketAddress> addresses) {
    dialled_ = Clock::now();
    dialer_.emplace(engine_.poller(), std::move(addresses),
                    [this](error_code error, Socket socket, SocketAddress peer) {
                      if (error) return fail(error, {});
                      socket_ = std::move(socket);
                      local_key_.emplace(engine_.poller(), peer,
                                         [this, peer](const LocalKey& local_key) {
                                           guarded([&] { shake_hands(peer, local_key); });
                                         });
                    });
  }

  [[nodiscard]] Psk choose_key(const LocalKey& local_key) {
    if (!detail::KeyAccess::is_default(key_)) return psk_for(key_, "the key given to connect");
    const DefaultKey& default_key = engine_.runtime().default_key();
    // A key that the user has named goes first, so that it gives the same identity on any host.
    has_local_key_left_ = !has_local_key_left_ && local_key.is_enough && local_key.has_named_keys &&
                          default_key.is_named();
    if (local_key.is_enough && !has_local_key_left_) return psk_for_local_key(local_key.secret);
    return psk_for(default_key.get(), "the key from " + default_key.source());
  }

  void shake_hands(const SocketAddress& peer, const LocalKey& local_key) {
    Psk psk = choose_key(local_key);
    key_source_ = psk.is_open ? "the open key" : psk.source;
    protocol::LinkOffer offer = offer_;
    if (psk.is_open) offer.withdraw(protocol::LinkKind::rdma, "the key is the open one");
    if (local_key.secret.empty()) {
      offer.withdraw(protocol::LinkKind::shared_memory,
                     "the listener's local socket is out of reach, as behind a proxy");
    }
    handshake_ = std::make_shared<Handshake>(
        engine_, engine_.ucx_workers(), SecureSocket::client(std::move(socket_), std::move(psk)),
        peer, [this](Handshake& done, const auto& outcome) { on_handshake(done.peer(), outcome); });
    handshake_->start_as_client(std::move(offer), local_key.secret);
  }

  void on_handshake(const SocketAddress& peer, const Handshake::Outcome& outcome) {
    handshake_ = nullptr;
    if (!outcome.error) {
      pending_->result<Endpoint>() = detail::HandleAccess::endpoint_for(*outcome.connection);
      return finish({});
    }
    // A full listener drops a client that was too busy to answer in time. A random pause keeps the
    // clients of a burst from all being as busy again.
    const Clock::duration took = Clock::now() - dialled_;
    if (outcome.error == Error::peer_lost && took >= kTimeToSpeak) {
      has_local_key_left_ = false;
      redialled_ = peer;
      return engine_.poller().start_timer(
          redial_, std::min(took, kTimeToFinish) * static_cast<int>(random_token() % 1024) / 1024);
    }
    if (outcome.error == Error::wrong_key && has_local_key_left_) return dial({peer});
    if (outcome.error == Error::wrong_key)
      return fail(outcome.error, "this side used " + key_source_);
    using enum protocol::LinkKind;
    if (!outcome.link || *outcome.link == socket || *outcome.link == ucx_network ||
        !offer_.has(*outcome.link)) {
      return fail(outcome.error, outcome.detail);
    }
    log(LogLevel::warn, "dialling '", address_, "' again for another link: ", outcome.detail);
    offer_.withdraw(*outcome.link, "a first attempt failed: " + outcome.detail);
    dial({peer});
  }

  // A server that ends or starts during an attempt can make any error appear once.
  bool may_pass(const error_code& error) {
    const bool is_absent = error.category() != error_category() || error == Error::peer_lost ||
                           error == Error::overloaded;
    odd_failures_ = is_absent ? 0 : odd_failures_ + 1;
    return error != Error::bad_address && odd_failures_ < 2;
  }

  void fail(const error_code& error, const std::string& detail) {
    if (pending_ == nullptr || !waits_for_server_ || !may_pass(error))
      return give_up(error, detail);
    last_failure_ = error.message();
    log(LogLevel::debug, "waiting for '", address_, "': ", last_failure_);
    stop_attempt();
    offer_ = {};
    has_local_key_left_ = false;
    // The random part keeps the clients of a restarted server from all coming at once.
    engine_.poller().start_timer(retry_,
                                 back_off_ * static_cast<int>(768 + (random_token() % 512)) / 1024);
    back_off_ = std::min<Clock::duration>(back_off_ * 3 / 2, std::chrono::seconds{1});
  }

  void give_up(const error_code& error, const std::string& detail) {
    if (pending_ == nullptr) return;
    log(error == aborted() ? LogLevel::debug : LogLevel::warn, "cannot connect to '", address_,
        "': ", error.message(), detail.empty() ? "" : "; ", detail);
    if (explanation_ != nullptr) *explanation_ = detail;
    finish(error);
  }

  void stop_attempt() {
    lookup_watch_.stop();
    lookup_.reset();
    retry_.stop_timer();
    dialer_.reset();
    redial_.stop_timer();
    local_key_.reset();
    socket_ = {};
    if (handshake_ != nullptr) std::exchange(handshake_, nullptr)->shut_down();
  }

  void finish(const error_code& error) {
    stop_attempt();
    std::exchange(pending_, nullptr)->complete(error);
    engine_.resources().retire(*this);
  }

  Engine& engine_;
  std::string address_;
  Key key_;
  bool waits_for_server_;
  int odd_failures_ = 0;  // In a row.
  std::string own_failure_;
  std::string& last_failure_;
  Clock::duration back_off_ = std::chrono::milliseconds{10};
  CallbackTimer retry_{[this] { start(); }};
  std::string key_source_;
  std::string* explanation_;
  std::optional<Background<std::vector<SocketAddress>>> lookup_;
  Watch lookup_watch_{engine_.poller(), [this] { guarded([this] { on_lookup(); }); }};
  std::optional<Dialer> dialer_;
  Clock::time_point dialled_;
  SocketAddress redialled_;
  CallbackTimer redial_{[this] { dial({redialled_}); }};
  bool has_local_key_left_ = false;
  Socket socket_;
  std::optional<LocalKeyRequest> local_key_;
  protocol::LinkOffer offer_;
  std::shared_ptr<Handshake> handshake_;
  Pending* pending_;
};

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(ConnectDescriptor& connect, Request& request) {
  Scheduler& scheduler = connect.target->engine;
  if (scheduler.is_shut_down()) return scheduler.complete(request, Error::worker_closed);
  const auto connector = std::make_shared<messaging::Connector>(connect, request);
  scheduler.resources().adopt(connector);
  connector->start();
}

std::string describe(const ConnectDescriptor& connect) {
  return concat("connect to '", connect.address, "'",
                connect.explanation.empty() ? "" : " (" + connect.explanation + ")");
}

HALYARD_INSTANTIATE(ConnectDescriptor);

}  // namespace halyard::detail

// The connect operation: looks the name up, dials, and runs the handshake.

#include <sys/epoll.h>

#include <optional>

#include "core/asio_errors.hpp"
#include "core/background.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "messaging/adapters.hpp"
#include "messaging/handshake.hpp"
#include "net/dialer.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {
namespace {

class Connector final : public Resource {
 public:
  Connector(detail::ConnectDescriptor& connect, Request& request)
      : engine_{connect.target->engine},
        address_{connect.address},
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

  void shut_down() override { fail(aborted(), {}); }

 private:
  static constexpr int kMostRedials = 3;

  template <class Step>
  void guarded(Step step) try {
    step();
  } catch (const system_error& error) {
    fail(error.code(), detail_of(error));
  }

  void cancel(const error_code& reason) {
    if (lookup_) return fail(reason, "while looking the name up");
    fail(reason, handshake_ ? handshake_->timeout_reason() : "no answer");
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
                      guarded([&] { shake_hands(std::move(socket), peer); });
                    });
  }

  void shake_hands(Socket socket, const SocketAddress& peer) {
    handshake_ = std::make_shared<Handshake>(
        engine_, engine_.ucx_workers(), std::move(socket), peer,
        [this](Handshake& done, const auto& outcome) { on_handshake(done.peer(), outcome); });
    handshake_->start_as_client(obstacle_);
  }

  void on_handshake(const SocketAddress& peer, const Handshake::Outcome& outcome) {
    handshake_ = nullptr;
    if (!outcome.error) {
      pending_->result<Endpoint>() = detail::HandleAccess::endpoint_for(*outcome.connection);
      return finish({});
    }
    // A full listener drops a client that was too busy to send its hello in time, so dial again.
    if (outcome.error == Error::peer_lost && Clock::now() - dialled_ >= kTimeToSpeak &&
        ++redials_ <= kMostRedials) {
      return dial({peer});
    }
    if (!outcome.tried_shared_memory || !obstacle_.empty())
      return fail(outcome.error, outcome.detail);
    obstacle_ = "a first attempt failed: " + outcome.detail;
    dial({peer});
  }

  void fail(const error_code& error, const std::string& detail) {
    if (pending_ == nullptr) return;
    log(error == aborted() ? LogLevel::debug : LogLevel::warn, "cannot connect to '", address_,
        "': ", error.message(), detail.empty() ? "" : "; ", detail);
    if (explanation_ != nullptr) *explanation_ = detail;
    finish(error);
  }

  void finish(const error_code& error) {
    lookup_watch_.stop();
    dialer_.reset();
    if (handshake_ != nullptr) handshake_->shut_down();
    std::exchange(pending_, nullptr)->complete(error);
    engine_.resources().retire(*this);
  }

  Engine& engine_;
  std::string address_;
  std::string* explanation_;
  std::optional<Background<std::vector<SocketAddress>>> lookup_;
  Watch lookup_watch_{engine_.poller(), [this] { guarded([this] { on_lookup(); }); }};
  std::optional<Dialer> dialer_;
  Clock::time_point dialled_;
  int redials_ = 0;
  std::string obstacle_;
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

#include "messaging/connect/dialer.hpp"

#include <sys/epoll.h>

#include <optional>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/background.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "messaging/connect/handshake.hpp"
#include "messaging/handles.hpp"
#include "messaging/pending.hpp"

namespace halyard::messaging {
namespace {

constexpr int kMostRedials = 3;

class Dialer;

class PendingConnect final : public Pending {
 public:
  PendingConnect(Engine& engine, detail::Completion& completion, Timeout timeout, Dialer& dialer)
      : Pending{engine, completion, timeout}, dialer_{dialer} {}

  void cancel(const error_code& reason) override;

  void finish(const error_code& error, Connection* connection) {
    if (connection != nullptr) result<Endpoint>() = detail::Access::endpoint_for(*connection);
    complete(error);
  }

 private:
  Dialer& dialer_;
};

class Dialer final : public Resource {
 public:
  Dialer(Engine& engine, const detail::ConnectRequest& request, detail::Completion& completion,
         std::string* explanation)
      : engine_{engine},
        address_{request.address},
        explanation_{explanation},
        watch_{engine.loop().poller(), [this] { guarded([this] { on_ready(); }); }},
        pending_{new PendingConnect{engine, completion,
                                    request.options.timeout.limited()
                                        ? request.options.timeout
                                        : Timeout{engine.settings().connect_timeout},
                                    *this}} {}

  void start() {
    std::optional<HostAndPort> parsed = parse_address(address_);
    if (!parsed) return fail(Error::bad_address, {});
    if (parsed->port == 0) return fail(Error::bad_address, "port 0 is only for listening");
    if (parsed->host.empty()) parsed->host = "localhost";
    candidates_ = resolve(*parsed, Lookup::numeric_only);
    guarded([&] {
      if (!candidates_.empty()) return connect({});
      lookup_.emplace([address = *parsed] { return resolve(address, Lookup::may_block); });
      watch_.start(lookup_->descriptor(), EPOLLIN);
    });
  }

  void shut_down() override { fail(aborted(), {}); }

  void cancel(const error_code& reason) {
    if (lookup_) return fail(reason, "while looking the name up");
    fail(reason, handshake_ ? handshake_->hold_up() : "no answer");
  }

 private:
  template <class Step>
  void guarded(Step step) {
    try {
      step();
    } catch (const system_error& error) {
      fail(error.code(), detail_of(error));
    }
  }

  // Of several addresses that fail, the first one's error is the telling one.
  void connect(const error_code& last_error) {
    if (!first_error_) first_error_ = last_error;
    if (next_ == candidates_.size())
      return fail(first_error_ ? first_error_ : host_not_found(), {});
    dialled_ = Clock::now();
    try {
      socket_ = Socket::connecting_to(candidates_[next_++]);
    } catch (const system_error& error) {
      return connect(error.code());
    }
    watch_.start(socket_.number(), EPOLLOUT);
  }

  void on_ready() {
    watch_.stop();
    if (lookup_) {
      candidates_ = lookup_->result();
      lookup_.reset();
      return connect({});
    }
    if (const error_code error = socket_.connect_result()) return connect(error);
    handshake_ = std::make_shared<Handshake>(
        engine_, engine_.ports(), std::move(socket_), candidates_[next_ - 1],
        [this](Handshake&, const auto& outcome) { guarded([&] { on_handshake(outcome); }); });
    handshake_->start_as_client(obstacle_);
  }

  void on_handshake(const Handshake::Outcome& outcome) {
    handshake_ = nullptr;
    if (!outcome.error) return finish({}, outcome.connection.get());
    if (outcome.error == Error::peer_lost && Clock::now() - dialled_ >= kTimeToSpeak &&
        ++redials_ <= kMostRedials) {
      --next_;
      return connect(outcome.error);
    }
    if (!outcome.tried_shared_memory || !obstacle_.empty())
      return fail(outcome.error, outcome.detail);
    obstacle_ = "a first attempt failed: " + outcome.detail;
    --next_;
    connect({});
  }

  void fail(const error_code& error, const std::string& detail) {
    if (pending_ == nullptr) return;
    log(error == aborted() ? LogLevel::debug : LogLevel::warn, "cannot connect to '", address_,
        "': ", error.message(), detail.empty() ? "" : "; ", detail);
    if (explanation_ != nullptr) *explanation_ = detail;
    finish(error, nullptr);
  }

  void finish(const error_code& error, Connection* connection) {
    watch_.stop();
    socket_ = Socket{};
    if (handshake_ != nullptr) handshake_->shut_down();
    std::exchange(pending_, nullptr)->finish(error, connection);
    engine_.retire(*this);
  }

  Engine& engine_;
  std::string address_;
  std::string* explanation_;
  std::optional<Background<std::vector<SocketAddress>>> lookup_;
  std::vector<SocketAddress> candidates_;
  std::size_t next_ = 0;
  Clock::time_point dialled_;
  int redials_ = 0;
  error_code first_error_;
  std::string obstacle_;
  Socket socket_;
  Watch watch_;
  std::shared_ptr<Handshake> handshake_;
  PendingConnect* pending_;
};

void PendingConnect::cancel(const error_code& reason) { dialer_.cancel(reason); }

}  // namespace

void dial(Engine& engine, const detail::ConnectRequest& request,
          detail::CompletionOf<Endpoint>& completion, std::string* explanation) {
  const auto dialer = std::make_shared<Dialer>(engine, request, completion, explanation);
  engine.adopt(dialer);
  dialer->start();
}

}  // namespace halyard::messaging

// A client that connects again after a loss, and repeats the calls that have not run.

#include <halyard/core/call_status.hpp>
#include <halyard/messaging/client.hpp>
#include <optional>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/cancellation.hpp"
#include "progress/asio_driver.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

/// Keeps one usable connection to an address.
class Redialer final : public Resource, private DeferredTask {
 public:
  class Waiter : public ListHook<Waiter> {
   public:
    /// With no error, `usable_endpoint` has one.
    virtual void on_dialled(const error_code& error) = 0;

   protected:
    ~Waiter() = default;
  };

  Redialer(Engine& engine, std::string_view address, ConnectOptions options)
      : engine_{engine}, address_{address}, options_{std::move(options)} {
    if (!options_.timeout.limited()) options_.timeout = engine.settings().connect_timeout;
    options_.waits_for_server = true;
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  /// Why the latest attempt to connect failed. It may be empty.
  [[nodiscard]] const std::string& latest_failure() const { return latest_failure_; }
  [[nodiscard]] Clock::duration patience() const { return options_.timeout.duration(); }

  /// Null unless it takes calls.
  const Endpoint* usable_endpoint() {
    if (!endpoint_) return nullptr;
    Connection& connection = connection_of(*detail::HandleAccess::state_of(endpoint_));
    // A call that is written to a dead connection cannot be repeated, so look first after a pause.
    const Clock::time_point now = Clock::now();
    if (now - std::exchange(last_use_, now) > 1ms) connection.look_for_end();
    return connection.takes_calls() ? &endpoint_ : nullptr;
  }

  void add(Waiter& waiter) {
    waiters_.push_back(waiter);
    review();
  }

  void shut_down() override {
    is_shut_down_ = true;
    if (dial_ && !dial_->test()) dial_->pending->cancel(aborted());
    dial_.reset();
    endpoint_ = {};
    pause_.stop_timer();
    tell_waiters(aborted());
    engine_.resources().retire(*this);
  }

 private:
  using Dial = PartOf<Endpoint, Redialer>;

  void note_dial_done(const Request& /*dial*/) {
    engine_.add_work();
    review();
  }

  void review() { engine_.loop().defer(*this); }

  void run_deferred() override {
    if (is_shut_down_)
      return tell_waiters(engine_.is_shut_down() ? Error::worker_closed : aborted());
    if (dial_ && dial_->test()) return on_dial_ended(*dial_);
    if (!dial_ && !waiters_.empty() && !pause_.timer_runs()) dial();
  }

  void dial() {
    // The pause keeps a server that hangs up at once from being dialled in a tight loop.
    engine_.poller().start_timer(pause_, 20ms);
    endpoint_ = {};
    Request& dial = dial_.emplace().begin<&Redialer::note_dial_done>(*this);
    detail::Object worker{.engine = engine_, .executor = executor_of(engine_)};
    detail::ConnectDescriptor connect{&worker, address_, options_};
    connect.latest_failure = &latest_failure_;
    detail::submit_or_refuse(connect, dial);
    // The dial outlasts calls with short timeouts, but only they keep the executor running.
    engine_.remove_work();
  }

  // Each waiter has its own time limit, so a dial that has run out of time is only started again.
  void on_dial_ended(Dial& dial) {
    const error_code error = dial.error;
    endpoint_ = std::move(dial.result);
    if (!error) latest_failure_.clear();
    dial_.reset();
    error == timed_out() ? review() : tell_waiters(error);
  }

  void tell_waiters(const error_code& error) {
    List<Waiter, Waiter> waiters;
    waiters.swap(waiters_);
    while (!waiters.empty()) {
      Waiter& waiter = waiters.front();
      waiters.pop_front();
      waiter.on_dialled(error);
    }
  }

  Engine& engine_;
  std::string address_;
  ConnectOptions options_;
  Endpoint endpoint_;
  Clock::time_point last_use_;
  std::string latest_failure_;
  std::optional<Dial> dial_;
  CallbackTimer pause_{[this] { review(); }};
  List<Waiter, Waiter> waiters_;
  bool is_shut_down_ = false;
};

struct ClientHandle final : Handle {
  ClientHandle(Engine& owner, std::shared_ptr<Redialer> its_redialer)
      : Handle{owner}, redialer{std::move(its_redialer)} {}
  ClientHandle(const ClientHandle&) = delete;
  ClientHandle& operator=(const ClientHandle&) = delete;
  ~ClientHandle() {
    engine.run([last = std::move(redialer)] { last->shut_down(); });
  }

  std::shared_ptr<Redialer> redialer;
};

const std::shared_ptr<Redialer>& redialer_of(const detail::Object& client) {
  return static_cast<const ClientHandle&>(client).redialer;
}

/// An operation that first needs the client's connection.
class ClientOperation : public Pending, private Redialer::Waiter, private Timer {
 public:
  void start() {
    if (scheduler().is_shut_down()) return fail(Error::worker_closed);
    if (const Endpoint* endpoint = redialer_->usable_endpoint()) return on_endpoint(*endpoint);
    wait_began_ = Clock::now();
    if (!has_timeout_) scheduler().poller().start_timer(*this, redialer_->patience() - waited_);
    redialer_->add(*this);
  }

  void cancel(const error_code& reason) override {
    if (reason != timed_out()) return fail(reason);
    const std::string& cause = redialer_->latest_failure();
    fail(explained(reason, concat("no server took the connection at '", redialer_->address(), "'",
                                  cause.empty() ? "" : ": ", cause)));
  }

 protected:
  ClientOperation(const detail::Object& client, Request& request, Timeout timeout)
      : Pending{client.engine, request, timeout},
        redialer_{redialer_of(client)},
        has_timeout_{timeout.limited()} {}

  virtual void on_endpoint(const Endpoint& endpoint) = 0;
  /// Ends an operation that has no connection.
  virtual void fail(const error_code& error) { complete(error); }

 private:
  void on_dialled(const error_code& error) override {
    stop_timer();
    waited_ += Clock::now() - wait_began_;
    error ? fail(error) : start();
  }
  void on_timer() override { cancel(timed_out()); }

  std::shared_ptr<Redialer> redialer_;
  bool has_timeout_;
  Clock::time_point wait_began_;
  Clock::duration waited_{};
};

class ClientConnect final : public ClientOperation {
 public:
  ClientConnect(const detail::ClientConnectDescriptor& connect, Request& request)
      : ClientOperation{*connect.target, request, connect.options.timeout} {}

 private:
  void on_endpoint(const Endpoint& endpoint) override {
    result<Endpoint>() = endpoint;
    complete({});
  }
};

class ClientCall final : public ClientOperation, private DeferredTask {
 public:
  ClientCall(detail::CallDescriptor& call, Request& request)
      : ClientOperation{*call.target, request, call.options.timeout}, call_{std::move(call)} {
    if (call_.options.timeout.limited())
      deadline_ = Clock::now() + call_.options.timeout.duration();
  }

 private:
  void on_endpoint(const Endpoint& endpoint) override {
    endpoint_ = endpoint;
    detail::CallDescriptor call = call_;
    call.target = detail::HandleAccess::state_of(endpoint_);
    call.options.timeout = time_until(deadline_);
    detail::submit_or_refuse(call, begin_part(attempt_.emplace()));
  }

  void on_part_done(const error_code& /*error*/) override { scheduler().loop().defer(*this); }

  void run_deferred() override {
    if (!attempt_) return;
    Part<Message>& attempt = *attempt_;
    const error_code error = attempt.error;
    result<Message>() = std::move(attempt.result);
    attempt_.reset();
    if (may_have_run(error) ||
        connection_of(*detail::HandleAccess::state_of(endpoint_)).takes_calls())
      return complete(error);
    if (cancelled_) return fail(cancelled_);
    endpoint_ = {};
    start();
  }

  void cancel(const error_code& reason) override {
    if (!attempt_) return ClientOperation::cancel(reason);
    cancelled_ = reason;
    if (!attempt_->test()) attempt_->pending->cancel(reason);
  }

  void fail(const error_code& error) override { complete(not_run(error)); }

  detail::CallDescriptor call_;
  Clock::time_point deadline_ = protocol::kNoDeadline;
  /// Keeps a draining connection open for this call, while later ones take a new one.
  Endpoint endpoint_;
  std::optional<Part<Message>> attempt_;
  error_code cancelled_;
};

}  // namespace
}  // namespace halyard::messaging

namespace halyard {

Client::Client(Worker& worker, std::string_view address, const ConnectOptions& options) {
  messaging::Engine& engine =
      messaging::state_of<detail::Object>(detail::HandleAccess::share_of(worker)).engine;
  const Scheduler::Guard guard{engine};
  auto redialer = std::make_shared<messaging::Redialer>(engine, address, options);
  engine.resources().adopt(redialer);
  state_ = std::make_shared<messaging::ClientHandle>(engine, std::move(redialer));
}

Client::executor_type Client::get_executor() const {
  return messaging::state_of<detail::Object>(state_).executor;
}

namespace detail {

void submit(ClientCallDescriptor& descriptor, Request& request) {
  (new messaging::ClientCall{descriptor, request})->start();
}

void submit(ClientConnectDescriptor& descriptor, Request& request) {
  (new messaging::ClientConnect{descriptor, request})->start();
}

std::string describe(const ClientCallDescriptor& descriptor) {
  return concat("call of id ", descriptor.id, " to '",
                messaging::redialer_of(*descriptor.target)->address(), "'");
}

std::string describe(const ClientConnectDescriptor& descriptor) {
  return concat("connect to '", messaging::redialer_of(*descriptor.target)->address(), "'");
}

HALYARD_INSTANTIATE(ClientCallDescriptor);
HALYARD_INSTANTIATE(ClientConnectDescriptor);

}  // namespace detail
}  // namespace halyard

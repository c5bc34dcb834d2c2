// A worker's drain: it takes nothing new, and closes each client's connection once that is idle.

#include <algorithm>
#include <list>
#include <optional>
#include <vector>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/listener.hpp"
#include "messaging/subscription.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

class Drain final : public Resource, private DeferredTask, private Timer {
 public:
  Drain(Engine& engine, Request& request, Timeout timeout)
      : engine_{engine},
        pending_{new DelegatedPending{engine, request, timeout,
                                      [this](const error_code& reason) { cancel(reason); }}} {}

  void shut_down() override { finish(aborted()); }

  void start() {
    for (ListenerState* listener : engine_.resources().all_of<ListenerState>())
      listener->stop_listening();
    for (const auto& [id, connection] : engine_.connections()) {
      if (connection->is_of_client()) clients_.emplace_back(*this, *connection);
    }
    for (Client& client : clients_) {
      // The calls that have got this far are served, which spares their callers a second try.
      client.connection->look_for_end();
      client.connection->use().start_drain(client);
    }
    engine_.loop().defer(*this);
  }

 private:
  struct Client final : protocol::WaitOperation {
    Client(Drain& its_drain, Connection& its_connection)
        : drain{its_drain}, connection{its_connection.shared_from_this()} {}

    void finish(const error_code& /*error*/) override {
      drain.idle_.push_back(*this);
      drain.engine_.loop().defer(drain);
    }

    Drain& drain;
    std::shared_ptr<Connection> connection;
    bool is_closed = false;
  };

  // It ends only when the close frames have left, because the worker may not be polled afterwards.
  void run_deferred() override {
    while (!idle_.empty()) close(static_cast<Client&>(idle_.front()));
    std::erase_if(closing_,
                  [](const Connection* connection) { return connection->has_said_all(); });
    if (cut_off_ && Clock::now() >= *cut_off_) {
      for (Connection* connection : std::exchange(closing_, {}))
        connection->fail(timed_out(), "it did not read the end of a drain");
    }
    if (!closing_.empty()) {
      pause_ = std::min<Clock::duration>(2 * pause_, 20ms);
      return engine_.poller().start_timer(*this, pause_);
    }
    if (closed_ != clients_.size()) return;
    const auto listeners = engine_.resources().all_of<ListenerState>();
    if (std::ranges::none_of(listeners, &ListenerState::is_listening)) set_drained(engine_, true);
    finish(outcome_);
  }

  void finish(const error_code& error) {
    if (pending_ == nullptr) return;
    for (Client& client : clients_) leave_list<>(client);
    leave_list<DeferredTask>(*this);
    stop_timer();
    std::exchange(pending_, nullptr)->complete(error);
    engine_.resources().retire(*this);
  }

  void on_timer() override { run_deferred(); }

  void close(Client& client) {
    leave_list<>(client);
    client.is_closed = true;
    ++closed_;
    client.connection->end_drain();
    closing_.push_back(client.connection.get());
  }

  void cancel(const error_code& reason) {
    if (cut_off_) return;
    cut_off_ = Clock::now() + 100ms;
    std::size_t calls = 0;
    for (Client& client : clients_) {
      if (client.is_closed) continue;
      calls += client.connection->counters().pending_calls;
      close(client);
    }
    outcome_ =
        reason != timed_out() || calls == 0
            ? reason
            : explained(reason, concat("the drain's time was up with calls unanswered: ", calls));
    engine_.loop().defer(*this);
  }

  Engine& engine_;
  Pending* pending_;
  std::list<Client> clients_;
  List<protocol::WaitOperation> idle_;
  std::size_t closed_ = 0;
  std::vector<Connection*> closing_;
  /// Set by a cancellation: when the connections whose links are still full are broken off.
  std::optional<Clock::time_point> cut_off_;
  Clock::duration pause_ = 500us;
  error_code outcome_;
};

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(DrainDescriptor& descriptor, Request& request) {
  messaging::Engine& engine = descriptor.target->engine;
  if (engine.is_shut_down()) return engine.complete(request, Error::worker_closed);
  const auto drain = std::make_shared<messaging::Drain>(engine, request, descriptor.timeout);
  engine.resources().adopt(drain);
  drain->start();
}

std::string describe(const DrainDescriptor& /*descriptor*/) { return "drain"; }

HALYARD_INSTANTIATE(DrainDescriptor);

}  // namespace halyard::detail

// A worker's drain: it takes nothing new, and closes each client's connection once that is idle.

#include <list>
#include <vector>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/listener.hpp"
#include "messaging/subscription.hpp"

namespace halyard::messaging {
namespace {

class Drain final : public Pending, private DeferredTask {
 public:
  Drain(Engine& engine, Request& request, Timeout timeout)
      : Pending{engine, request, timeout}, engine_{engine} {}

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
  };

  void run_deferred() override {
    while (!idle_.empty()) {
      auto& client = static_cast<Client&>(idle_.front());
      idle_.pop_front();
      client.connection->end_drain();
      ++closed_;
    }
    if (closed_ == clients_.size()) end(engine_.is_shut_down() ? aborted() : error_code{});
  }

  void cancel(const error_code& reason) override {
    std::size_t calls = 0;
    for (Client& client : clients_) {
      calls += client.connection->counters().pending_calls;
      leave_list<>(client);
      client.connection->end_drain();
    }
    end(reason != timed_out() || calls == 0
            ? reason
            : explained(reason, concat("the drain's time was up with calls unanswered: ", calls)));
  }

  void end(const error_code& error) {
    if (!engine_.is_shut_down()) set_drained(engine_, true);
    complete(error);
  }

  Engine& engine_;
  std::list<Client> clients_;
  List<protocol::WaitOperation> idle_;
  std::size_t closed_ = 0;
};

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(DrainDescriptor& descriptor, Request& request) {
  messaging::Engine& engine = descriptor.target->engine;
  if (engine.is_shut_down()) return engine.complete(request, Error::worker_closed);
  (new messaging::Drain{engine, request, descriptor.timeout})->start();
}

std::string describe(const DrainDescriptor& /*descriptor*/) { return "drain"; }

HALYARD_INSTANTIATE(DrainDescriptor);

}  // namespace halyard::detail

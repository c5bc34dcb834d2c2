// Several workers that serve one port. These also run under ThreadSanitizer.

#include <boost/asio/executor_work_guard.hpp>
#include <deque>
#include <set>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

/// A worker that answers each call with its own number.
struct PortServer : Side {
  PortServer(Fabric fabric, int its_number) : Side{settings_for(fabric)}, number{its_number} {
    worker.set_handler(1, [this](halyard::Message call) {
      call.async_reply(halyard::view_of(number), must_succeed);
    });
  }
  PortServer(const PortServer&) = delete;
  PortServer& operator=(const PortServer&) = delete;
  ~PortServer() { io.stop(); }

  void start() {
    thread = std::jthread{[this] { io.run(); }};
  }

  int number;
  halyard::Listener listener;
  std::jthread thread;
};

struct SharedPort : Side {
  SharedPort(Fabric fabric, halyard::ListenOptions options, int polled = 3)
      : Side{settings_for(fabric)} {
    options.keeps_clients = true;
    for (int number = 0; number < 3; ++number) {
      PortServer& server = servers.emplace_back(fabric, number);
      server.listener = number == 0 ? server.worker.listen("127.0.0.1:0", options)
                                    : server.worker.listen(servers[0].listener);
    }
    for (int number = 0; number < polled; ++number) servers[number].start();
  }

  /// Connects, and returns which server answers.
  int add_client(const halyard::Key& key = {}) {
    int number = -1;
    clients.push_back(worker.connect(servers[2].listener.address(), {.timeout = 60s, .key = key}));
    clients.back().call(1, {}).fetch(halyard::view_of(number));
    return number;
  }

  std::deque<PortServer> servers;
  std::vector<halyard::Endpoint> clients;
};

// A thread that the system keeps waiting is passed over, so the shares need not be equal.
TEST_CASE("Each worker of a port gets some of its clients") {
  const Fabric fabric = EACH_LINK;
  SharedPort port{fabric, {}};
  std::set<int> servers;
  while (servers.size() < 3 && port.clients.size() < 50) servers.insert(port.add_client());
  CHECK(servers.size() == 3);
  for (const auto& client : port.clients) CHECK(client.transport() == transport_of(fabric));
}

TEST_CASE("The workers of a port share its limit on clients") {
  SharedPort port{Fabric::tcp, {.max_clients = 5}};
  for (int i = 0; i < 5; ++i) port.add_client();
  CHECK(thrown_by([&] { port.add_client(); }).code == Error::overloaded);
}

TEST_CASE("A worker that is not polled keeps no client of its port waiting") {
  SharedPort port{Fabric::tcp, {}, 1};
  for (int i = 0; i < 5; ++i) CHECK(port.add_client() == 0);
}

TEST_CASE("A shared port has one set of keys and stays open until its last worker drains") {
  const auto key = halyard::Key::from_text("a key that is long enough for a test");
  SharedPort port{Fabric::tcp, {}};
  port.add_client();
  port.servers[1].listener.set_keys({{"new", key}});
  for (int i = 0; i < 3; ++i) CHECK(thrown_by([&] { port.add_client(); }).code == Error::wrong_key);

  port.servers[0].worker.drain(60s);
  port.servers[0].thread.join();
  port.servers[1].listener.close();
  for (int i = 0; i < 3; ++i) CHECK(port.add_client(key) == 2);
  port.servers[2].worker.drain(60s);
  CHECK(thrown_by([&] { port.add_client(key); }).code == asio::error::connection_refused);
  CHECK(thrown_by([&] { std::ignore = port.worker.listen(port.servers[0].listener); }).code ==
        Error::listener_closed);
}

}  // namespace
}  // namespace test

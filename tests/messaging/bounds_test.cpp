// What peers, live or departed, can make a worker hold.
#include <boost/asio/detached.hpp>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

TEST_CASE("A flood of calls with large headers stays within the credit and another id is served") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, [](Child& child) {
              const Data header(4000);
              for (int i = 0; i < 5000; ++i)
                child.peer.async_call(7, {}, {.header = header}, asio::detached);
              for (int i = 0; i < 100; ++i)
                child.peer.call(1, halyard::view_of(i), {.protocol = Protocol::eager});
              child.parent.tell();
              child.run_until_told(child.parent);
            }};
  int served = 0;
  pair.worker.set_handler(1, [&](halyard::Message call) {
    ++served;
    call.async_reply({}, must_succeed);
  });
  pair.run_until_told(pair.child);
  CHECK(served == 100);
  const std::uint64_t stored = pair.peer.counters().stored_bytes;
  CHECK(stored == pair.worker.counters().stored_bytes);
  CHECK(stored <= halyard::Settings{}.credit_bytes);
  pair.child.stop();
  std::uint64_t headers = 0;
  std::vector<halyard::Message> held;
  for (error_code error; !error;)
    headers += held.emplace_back(pair.peer.receive(7, {.timeout = 0s}, error)).header().size();
  CHECK((headers > stored / 2 && headers <= stored));
}

TEST_CASE("Calls that time out on an unknown id leave nothing stored") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, [](Child& child) {
              const Data request(8000);
              error_code error;
              for (int i = 0; i < 600; ++i) child.peer.call(99, request, {.timeout = 0s}, error);
              child.peer.send_data(1, request, {.protocol = Protocol::eager});
              child.peer.wait_closed();
            }};
  receive_any_size(pair.peer, 1);
  CHECK(pair.peer.counters().stored_bytes == 0);
}

TEST_CASE("Kept clients' leftovers have a bound and only ids that nothing asks for are dropped") {
  halyard::Settings settings;
  settings.credit_bytes = 128 << 10;
  settings.worker_credit_bytes = 4 << 20;
  Side server{settings};
  auto listener = server.worker.listen("127.0.0.1:0", {.keeps_clients = true});
  error_code error;
  server.worker.receive(1, {.timeout = 0s}, error);
  static constexpr int clients = 20;
  const Client child{Fabric::shared_memory, listener.address(), [](Child& me) {
                       for (int client = 0; client < clients; ++client) {
                         halyard::Endpoint peer = me.worker.connect(me.peer.peer_address());
                         peer.send_data(1, halyard::view_of(client));
                         for (int i = 0; i < 100; ++i) peer.send_data(2, Data(700));
                         peer.close();
                       }
                       me.peer.flush();
                       me.parent.tell();
                     }};
  server.run_until_told(child);
  const halyard::WorkerCounters counters = server.worker.counters();
  CHECK(counters.left_behind_bytes <= settings.worker_credit_bytes / 4);
  CHECK(counters.dropped_messages >= 1000);
  for (int client = 0; client < clients; ++client) {
    int number = -1;
    server.worker.receive_data(1, halyard::view_of(number), {.timeout = 0s});
    CHECK(number == client);
  }
  server.worker.receive(2, error);
  CHECK(error == Error::messages_dropped);
  std::uint64_t kept = 0;
  while (server.worker.receive(2, {.timeout = 0s}, error)) ++kept;
  CHECK(kept + server.worker.counters().dropped_messages == std::uint64_t{clients} * 100);
}

}  // namespace
}  // namespace test

// Messages over a real verbs stack. The environment names the device and rules other transports
// out.

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "collective/stopped_rank.hpp"
#include "guest/forking.hpp"
#include "rdma/on_card.hpp"
#include "support/environment.hpp"
#include "support/proxy.hpp"

namespace test {
namespace {

constexpr std::size_t kLarge = (5 << 20) + 17;  // Two chunks.

void run_client(const Line& parent, const Arguments& arguments) {
  Child child{rdma_settings(), parent, 0};
  child.peer = child.worker.connect(arguments[0]);
  EXPECT(child.peer.transport() == halyard::Transport::rdma);
  reinterpret_cast<ChildMain>(find_function(arguments[1]))(child);
}

struct Server : Side {
  Server() : Side{rdma_settings()} {}

  /// The client lacks root's leave to ignore `ulimit -l`.
  halyard::Endpoint add_client(ChildMain main) {
    clients.emplace_back(
        run_client,
        Arguments{listener.address(), name_function(reinterpret_cast<void (*)()>(main))},
        Arguments{"setpriv", "--bounding-set=-ipc_lock"});
    return listener.accept({.timeout = 120s});
  }

  halyard::Listener listener = worker.listen("127.0.0.1:0");
  std::deque<Process> clients;
};

void send_read_only(Child& child) {
  for (const std::size_t size : {std::size_t{65536}, kLarge}) {
    void* pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memcpy(pages, pattern(size).data(), size);
    EXPECT(::mprotect(pages, size, PROT_READ) == 0);
    for (int i = 0; i < 2; ++i) child.peer.send_data(1, halyard::ConstView{pages, size});
  }
  child.peer.wait_closed();
}

TEST_CASE_METHOD(OnTheCard,
                 "Default settings choose RDMA for a peer elsewhere, and open no port for UCX") {
  const ScopedVariable transports{"UCX_TLS", ""};
  const ScopedVariable devices{"UCX_NET_DEVICES", ""};
  ::unsetenv("UCX_TLS");          // NOLINT(concurrency-mt-unsafe): no thread yet
  ::unsetenv("UCX_NET_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  Server server;
  // In another network namespace there would be no card, so a proxy stands for the distance.
  const Proxy proxy{server.listener.port()};
  const auto near = server.worker.connect(proxy.address());
  auto far = server.listener.accept();
  CAPTURE(far.describe());
  CHECK(far.transport() == halyard::Transport::rdma);
  CHECK(contains(far.describe(), "but RDMA is not encrypted"));
  CHECK(listening_ports().size() == 2);
  server.peer = near;
  const Data data = pattern(kLarge);
  server.peer.async_send_data(1, data, must_succeed);
  CHECK(receive_any_size(far, 1) == data);
  CHECK(card.has_sent(kLarge));
}

TEST_CASE_METHOD(OnTheCard, "Read-only memory is sent") {
  Server server;
  halyard::Endpoint client = server.add_client(send_read_only);
  for (const std::size_t size : {std::size_t{65536}, kLarge}) {
    for (int i = 0; i < 2; ++i) CHECK((receive_any_size(client, 1) == pattern(size)));
  }
  client.close();
  CHECK(server.clients[0].succeeded());
}

void echo_without_locked_memory(Child& child) {
  const rlimit one_page{.rlim_cur = 4096, .rlim_max = 4096};
  EXPECT(::setrlimit(RLIMIT_MEMLOCK, &one_page) == 0);
  child.peer.send_data(1, receive_any_size(child.peer, 1));

  Data data(kLarge);
  const halyard::MutableView whole{data};
  const std::vector pieces{whole.subview(0, 100'001), whole.subview(100'001)};
  child.peer.receive_data(1, pieces);
  child.peer.send_data(1, data);
  child.peer.wait_closed();
}

TEST_CASE_METHOD(OnTheCard,
                 "A process that can lock no more memory sends and receives large messages") {
  Server server;
  halyard::Endpoint client = server.add_client(echo_without_locked_memory);
  for (const std::size_t seed : {1, 2}) {
    client.send_data(1, pattern(kLarge, seed));
    CHECK((receive_any_size(client, 1) == pattern(kLarge, seed)));
  }
  client.close();
  CHECK(server.clients[0].succeeded());
}

// It asks for the payload, and then leaves the server's chunks unread until it is told to go on.
void ask_and_compute(Child& child) {
  halyard::Message message = child.peer.receive(1);
  child.parent.tell();
  child.parent.hear();
  Data data(message.size());
  message.async_fetch(data, must_succeed);
  child.run_for(200ms);
  child.parent.tell();
  child.parent.hear();
  child.run();
  EXPECT(data == pattern(kLarge));
  child.peer.wait_closed();
}

TEST_CASE_METHOD(OnTheCard,
                 "A client that dies while a shared buffer is sent to it harms no other client") {
  Server server;
  halyard::Endpoint dying = server.add_client(ask_and_compute);
  halyard::Endpoint busy = server.add_client(ask_and_compute);
  halyard::Endpoint idle = server.add_client([](Child& child) {
    child.peer.send_data(1, receive_any_size(child.peer, 1));
    child.peer.wait_closed();
  });
  const Data data = pattern(kLarge);
  Outcome to_dying;
  Outcome to_busy;
  dying.async_send_data(1, data, {.timeout = 1h}, to_dying.handler());
  busy.async_send_data(1, data, {.timeout = 1h}, to_busy.handler());
  for (const int i : {0, 1}) server.run_until_told(server.clients[i]);
  for (const int i : {0, 1}) server.clients[i].tell();
  for (const int i : {0, 1}) server.clients[i].hear();
  server.run_for(1s);
  REQUIRE(to_dying.calls + to_busy.calls == 0);

  server.clients[0].kill();
  while (to_dying.calls == 0) server.run_for(10ms);
  CHECK(to_dying.is(Error::peer_lost));
  server.run_for(2 * rdma_settings().cancel_grace);
  server.clients[1].tell();
  server.run();
  CHECK(to_busy.is({}));
  idle.send_data(1, pattern(100));
  CHECK(receive_any_size(idle, 1) == pattern(100));
  busy.close();
  idle.close();
  CHECK(server.clients[1].succeeded());
  CHECK(server.clients[2].succeeded());
}

TEST_CASE_METHOD(OnTheCard,
                 "A cancellation ends an operation of a job while the other rank computes") {
  const auto what =
      GENERATE(Cancelled::send, Cancelled::receive, Cancelled::sendrecv, Cancelled::broadcast);
  CAPTURE(what);
  const ScopedVariable patience{"HALYARD_CONNECT_TIMEOUT", "120s"};
  Job job{Layout::messages, 2,
          [](Rank& me) {
            EXPECT(me.world.connect(1 - me.rank).transport() == halyard::Transport::rdma);
            cancel_beside_a_stopped_rank(me, halyard::MemoryKind::host);
          },
          static_cast<int>(what)};
  CHECK(take_turns(job));
}

void reduce_among_many(Rank& me) {
  const std::string lanes = me.world.connect((me.rank + 1) % me.size).describe();
  EXPECT(contains(lanes, "rc_verbs") == (me.argument == 0) && contains(lanes, "_verbs"));
  std::vector<int> numbers(100'000, me.rank);
  me.world.allreduce(numbers, halyard::sum);
  EXPECT(numbers == std::vector<int>(numbers.size(), 3));
  me.world.barrier();
}

TEST_CASE_METHOD(OnTheCard, "UCX is told a job's size and so leaves RC beyond its limit") {
  const int is_large = GENERATE(0, 1);
  const ScopedVariable transports{"UCX_TLS", "rc,ud"};
  const ScopedVariable limit{"UCX_RC_MAX_NUM_EPS", is_large != 0 ? "2" : "3"};
  const ScopedVariable patience{"HALYARD_CONNECT_TIMEOUT", "120s"};
  CHECK(Job{Layout::messages, 3, reduce_among_many, is_large}.succeeded());
}

TEST_CASE_METHOD(OnTheCard, "A large job stays on RC where there is no DC") {
  const ScopedVariable transports{"UCX_TLS", "rc,ud"};
  const ScopedVariable ranks{"UCX_NUM_EPS", "10000"};
  const ScopedVariable patience{"HALYARD_CONNECT_TIMEOUT", "120s"};
  CHECK(Job{Layout::messages, 3, reduce_among_many, 0}.succeeded());
}

#ifdef STAND_IN_FOLDER
void exchange_device_memory(Rank& me) {
  const int other = 1 - me.rank;
  const halyard::Endpoint peer = me.world.connect(other);
  EXPECT(peer.transport() == halyard::Transport::rdma);
  EXPECT(peer.device_path() == halyard::DevicePath::unknown);
  me.world.barrier();
  constexpr std::size_t size = 300'000;
  halyard::Buffer data{halyard::MemoryKind::device, size};
  halyard::copy(data, pattern(size, me.rank));
  me.world.sendrecv(data, other, 0, data, other, 0);
  Data result(size);
  halyard::copy(result, data);
  EXPECT(result == pattern(size, other));
  EXPECT(peer.device_path() == halyard::DevicePath::staged);
  EXPECT(contains(peer.describe(), "no RDMA card can reach the GPU"));
  EXPECT(peer.counters().bytes_direct == 0 && peer.counters().bytes_staged == 2 * size);
  me.world.barrier();
}

TEST_CASE_METHOD(OnTheCard, "Without GPUDirect device memory is staged and the endpoint says so") {
  const ScopedVariable driver{"LD_LIBRARY_PATH", STAND_IN_FOLDER};
  const ScopedVariable transports{"UCX_TLS", "rc,cuda_copy"};
  const ScopedVariable patience{"HALYARD_CONNECT_TIMEOUT", "120s"};
  CHECK(Job{Layout::messages, 2, exchange_device_memory}.succeeded());
}
#endif

void exchange_around_fork(const Line& /*parent*/, const Arguments& /*arguments*/) {
  Loopback parents{rdma_settings()};
  exchange_all_sizes(parents, halyard::Transport::rdma);
  EXPECT(succeeds_in_fork([] {
    Loopback own{rdma_settings()};
    exchange_all_sizes(own, halyard::Transport::rdma);
  }));
  exchange_all_sizes(parents, halyard::Transport::rdma);
}

TEST_CASE_METHOD(OnTheCard, "A forked child uses RDMA beside its parent") {
  CHECK(Process{exchange_around_fork}.succeeded());
}

}  // namespace
}  // namespace test

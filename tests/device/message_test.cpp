#include <boost/asio/co_spawn.hpp>
#include <random>

#include "device/gpu.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

using halyard::DevicePath;

constexpr std::size_t kLarge = (std::size_t{2} << 20U) + 3;

template <class Visitor>
void for_each_case(Visitor visit) {
  std::size_t seed = 0;
  for (const Protocol protocol : {Protocol::automatic, Protocol::eager, Protocol::rendezvous}) {
    for (const std::size_t size : {0U, 1U, 9000U, 300'001U, 1'400'000U}) {
      if (protocol == Protocol::eager && size > halyard::limits::max_eager_size) continue;
      const Data data = pattern(size, ++seed);
      for (const MemoryKind from : halyard::memory_kinds) {
        for (const MemoryKind to : halyard::memory_kinds) visit(protocol, data, from, to);
      }
    }
  }
}

TEST_CASE("Every kind is sent to every kind under each protocol") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, [](Child& child) {
              for_each_case([&](Protocol protocol, const Data& data, MemoryKind from, MemoryKind) {
                child.peer.send_data(1, buffer_of(from, data), {.protocol = protocol});
              });
              child.peer.close();
            }};
  bool looks_first = false;
  for_each_case([&](Protocol protocol, const Data& data, MemoryKind from, MemoryKind to) {
    CAPTURE(static_cast<int>(protocol), data.size(), to_string(from), to_string(to));
    Buffer buffer = buffer_of(to, Data(data.size() + 1, 7));
    looks_first = !looks_first;
    if (looks_first) {
      pair.peer.receive(1).fetch(buffer);
    } else {
      const Protocol used = pair.peer.receive_data(1, buffer).protocol();
      REQUIRE((protocol == Protocol::automatic || used == protocol));
    }
    REQUIRE(bytes_of(buffer.subview(0, data.size())) == data);
    REQUIRE(bytes_of(buffer.subview(data.size())) == Data{7});
  });
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

/// The bytes in buffers of random kinds and sizes, of which some are empty.
std::vector<Buffer> cut_up(const Data& data, std::size_t seed) {
  std::mt19937 random{static_cast<unsigned>(seed)};
  std::vector<Buffer> pieces;
  const unsigned most_bits = seed % 3 == 0 ? 13 : 20;
  for (ConstView rest = data; !rest.empty(); rest = rest.subview(pieces.back().size())) {
    const MemoryKind kind =
        random() % 2 == 0 ? MemoryKind::device : halyard::memory_kinds.at(random() % 5);
    pieces.push_back(buffer_of(kind, rest.subview(0, random() % (1U << (random() % most_bits)))));
  }
  return pieces;
}

Data joined(const std::vector<Buffer>& pieces) {
  Data all;
  for (const Buffer& piece : pieces) std::ranges::copy(bytes_of(piece), std::back_inserter(all));
  return all;
}

TEST_CASE("Calls and replies mix kinds in lists that are split differently") {
  constexpr std::size_t rounds = 12;
  constexpr std::size_t size = 700'000;
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, [](Child& child) {
              for (std::size_t round = 0; round < rounds; ++round) {
                halyard::Message call = child.peer.receive(1);
                std::vector<Buffer> pieces = cut_up(Data(size), 100 + round);
                call.fetch(pieces);
                call.reply(pieces, {.protocol = call.protocol()});
              }
              child.peer.wait_closed();
            }};
  for (std::size_t round = 0; round < rounds; ++round) {
    const Data data = pattern(size, round);
    const Protocol protocol = round % 4 == 3 ? Protocol::eager : Protocol::rendezvous;
    halyard::Message reply = pair.peer.call(1, cut_up(data, round), {.protocol = protocol});
    std::vector<Buffer> back = cut_up(Data(size), 200 + round);
    reply.fetch(back);
    REQUIRE(joined(back) == data);
    REQUIRE(reply.piece_sizes().size() == cut_up(data, 100 + round).size());
  }
  CHECK((pair.peer.counters().bytes_direct != 0) == !is_tcp(fabric));
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

void send_large_device_buffer(Child& child) {
  child.peer.send_data(1, buffer_of(MemoryKind::device, pattern(kLarge)));
  child.peer.close();
}

TEST_CASE("Device memory goes directly on one host and the endpoint says which way") {
  const Fabric fabric = EACH_LINK;
  const bool direct = fabric == Fabric::shared_memory;
  Pair pair{fabric, send_large_device_buffer};
  Buffer buffer{MemoryKind::device, kLarge};
  pair.peer.receive_data(1, buffer);
  CHECK(bytes_of(buffer) == pattern(kLarge));
  CHECK(pair.peer.device_path() == (direct ? DevicePath::direct : DevicePath::staged));
  CHECK(
      contains(pair.peer.describe(), direct ? "cuda_ipc" : "staged through the host because TCP"));
  CHECK(pair.peer.counters().bytes_direct == (direct ? kLarge : 0));
  CHECK(pair.peer.counters().bytes_staged == (direct ? 0 : kLarge));
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("Device memory is staged visibly through a UCX without CUDA") {
  const bool on_both_sides = GENERATE(true, false);
  const Pair first{Fabric::shared_memory, [](Child&) {}};  // Loads this process's modules.
  const ScopedVariable no_cuda{"UCX_MODULES", "^cuda"};
  if (!on_both_sides) {
    Pair pair{Fabric::shared_memory, send_large_device_buffer};
    Buffer buffer{MemoryKind::device, kLarge};
    pair.peer.receive_data(1, buffer);
    CHECK(bytes_of(buffer) == pattern(kLarge));
    CHECK(contains(pair.peer.describe(), "staged through the host because UCX has no CUDA IPC"));
    pair.peer.wait_closed();
    CHECK(pair.child.succeeded());
    return;
  }
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            const int other = 1 - me.rank;
            Buffer buffer = buffer_of(MemoryKind::device, pattern(kLarge, me.rank));
            me.world.sendrecv(buffer, other, 0, buffer, other, 0);
            EXPECT(bytes_of(buffer) == pattern(kLarge, other));
            const halyard::Endpoint peer = me.world.connect(other);
            EXPECT(peer.device_path() == DevicePath::staged);
            EXPECT(peer.counters().bytes_staged == 2 * kLarge);
            EXPECT(contains(peer.describe(), "this UCX has no CUDA support"));
            me.world.barrier();
          }};
  CHECK(job.succeeded());
}

TEST_CASE("Devices that cannot map each other exchange their memory and say that it is staged",
          "[stand-in]") {
  const ScopedVariable no_ipc{"STAND_IN_NO_IPC", "1"};
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            const int other = 1 - me.rank;
            const Buffer mine = buffer_of(MemoryKind::device, pattern(kLarge, me.rank));
            Buffer theirs{MemoryKind::device, kLarge};
            EXPECT(me.world.connect(other).device_path() == DevicePath::unknown);
            me.world.barrier();
            for (std::size_t round = 1; round <= 2; ++round) {
              me.world.sendrecv(mine, other, 0, theirs, other, 0);
              EXPECT(bytes_of(theirs) == pattern(kLarge, other));
              const halyard::Endpoint peer = me.world.connect(other);
              EXPECT(peer.device_path() == DevicePath::staged);
              EXPECT(contains(peer.describe(), "cannot map each other's memory"));
              EXPECT(peer.counters().bytes_direct == 0);
              me.world.barrier();
            }
            me.world.barrier();
          }};
  CHECK(job.succeeded());
}

TEST_CASE("An endpoint says direct before a transfer only if it sees that all GPUs are peers",
          "[stand-in]") {
  const bool may_hide_one = GENERATE(false, true);
  std::optional<ScopedVariable> visible;
  if (may_hide_one) visible.emplace("CUDA_VISIBLE_DEVICES", "0");
  Job job{
      Layout::shared_memory, 2,
      [](Rank& me) {
        const int other = 1 - me.rank;
        me.world.barrier();
        const halyard::Endpoint peer = me.world.connect(other);
        EXPECT(peer.device_path() == (me.argument != 0 ? DevicePath::unknown : DevicePath::direct));
        Buffer data{MemoryKind::device, kLarge};
        me.world.barrier();
        me.rank == 0 ? me.world.send(data, other, 0) : void(me.world.receive(data, other, 0));
        EXPECT(peer.device_path() == DevicePath::direct);
        me.world.barrier();
      },
      may_hide_one ? 1 : 0};
  CHECK(job.succeeded());
}

TEST_CASE("The endpoint of a rank that has left can still be described") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            const halyard::Endpoint peer = me.world.connect(1 - me.rank);
            me.world.barrier();
            if (me.rank == 1) return;
            error_code error;
            halyard::Endpoint{peer}.wait_closed(error);
            me.run_for(50ms);
            EXPECT(contains(peer.describe(), "rank 1"));
          }};
  CHECK(job.succeeded());
}

TEST_CASE("Memory that is freed and allocated again is not taken for the old") {
  constexpr std::size_t rounds = 5;
  Pair pair{Fabric::shared_memory, [](Child& child) {
              for (std::size_t round = 0; round < rounds; ++round) {
                Buffer own = own_device_memory(kLarge);
                halyard::copy(own, pattern(kLarge, round));
                child.peer.send_data(1, own);
              }
              child.peer.close();
            }};
  const std::optional<Queue> queue = GENERATE(true, false) ? std::optional{Queue{}} : std::nullopt;
  for (std::size_t round = 0; round < rounds; ++round) {
    Buffer own = own_device_memory(kLarge);
    pair.peer.receive_data(1, own, {.queue = queue});
    REQUIRE(bytes_of(own) == pattern(kLarge, round));
  }
  CHECK(pair.peer.counters().bytes_direct == rounds * kLarge);
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("An allocation is registered and mapped once for all its messages", "[stand-in]") {
  Pair pair{Fabric::shared_memory, [](Child& child) {
              const Buffer buffer{MemoryKind::device, kLarge};
              for (std::size_t i = 0; i < 20; ++i) child.peer.send_data(1, buffer.subview(i));
              EXPECT(stand_in_count("exports") == 1);
              child.peer.close();
            }};
  Buffer buffer{MemoryKind::device, kLarge};
  const long before = stand_in_count("imports");
  for (int i = 0; i < 20; ++i) pair.peer.receive_data(1, buffer);
  CHECK(stand_in_count("imports") == before + 1);
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A peer's allocation is unmapped while the connection lasts", "[stand-in]") {
  Pair pair{Fabric::shared_memory, [](Child& child) {
              child.peer.send_data(1, own_device_memory(kLarge));
              child.peer.wait_closed();
            }};
  Buffer buffer{MemoryKind::device, kLarge};
  pair.peer.receive_data(1, buffer);
  CHECK(stand_in_count("imports") > 0);
  CHECK(comes_true([] { return stand_in_count("unmappings") == stand_in_count("imports"); }));
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

TEST_CASE("Closing a connection leaves another's copy from the same process alone", "[stand-in]") {
  constexpr std::size_t rounds = 2;
  Pair pair{Fabric::shared_memory, [](Child& child) {
              const Buffer data = buffer_of(MemoryKind::device, pattern(kLarge));
              const std::string address = child.parent.hear();
              for (std::size_t round = 0; round < rounds; ++round) {
                child.worker.connect(address).send_data(1, data);
                child.peer.send_data(1, data);
              }
              child.peer.close();
            }};
  pair.child.tell(pair.listener.address());
  for (std::size_t round = 0; round < rounds; ++round) {
    halyard::Endpoint other = pair.listener.accept();
    Buffer buffer{MemoryKind::device, kLarge};
    other.receive_data(1, buffer);
    buffer = buffer_of(MemoryKind::device, Data(kLarge));
    const long before = stand_in_count("copies");
    Outcome receive;
    stall_device_copies(true);
    pair.peer.async_receive_data(1, buffer, receive.handler());
    for (pair.io.restart(); stand_in_count("copies") == before;) pair.io.poll_one();
    other.abort();
    pair.run_for(20ms);
    stall_device_copies(false);
    pair.run();
    REQUIRE(stand_in_count("unmappings under a copy") == 0);
    REQUIRE((receive.is({}) && bytes_of(buffer) == pattern(kLarge)));
  }
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A stopped receiver does not complete with device memory that its sender gave up") {
  Pair pair{Fabric::shared_memory, [](Child& child) {
              Buffer buffer{MemoryKind::device, kLarge};
              child.peer.receive_data(1, buffer);
              halyard::Message message = child.peer.receive(1);
              Outcome fetch;
              message.async_fetch(buffer, fetch.handler());  // Its pull leaves at once.
              child.parent.tell();
              child.parent.hear();
              child.run();
              EXPECT(fetch.is(Error::peer_lost));
            }};
  const Buffer buffer{MemoryKind::device, kLarge};
  pair.peer.send_data(1, buffer);
  Outcome send;
  pair.peer.async_send_data(1, buffer, {.timeout = 1s}, send.handler());
  pair.child.hear();
  pair.run();
  CHECK(send.is(Error::outcome_unknown));
  pair.child.tell();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A peer that is killed while device memory moves is an error") {
  const Fabric fabric = EACH_LINK;
  const bool sends = GENERATE(true, false);
  CAPTURE(fabric, sends);
  static constexpr auto flood = [](halyard::Endpoint& peer, bool as_sender) -> Task {
    Buffer buffer{MemoryKind::device, kLarge};
    for (;;) {
      if (as_sender) co_await peer.async_send_data(1, buffer);
      if (!as_sender) co_await peer.async_receive_data(1, buffer);
    }
  };
  Pair pair{fabric, [](Child& child) { child.run(flood(child.peer, child.argument != 0)); },
            sends ? 0 : 1};
  Outcome end;
  asio::co_spawn(pair.io, flood(pair.peer, sends), [&](const std::exception_ptr& error) {
    end.handler()(thrown_by([&] { std::rethrow_exception(error); }).code);
  });
  const auto moved = [&] {
    return pair.peer.counters().bytes_sent + pair.peer.counters().bytes_received;
  };
  while (end.calls == 0 && moved() < 3 * kLarge) pair.run_for(1ms);
  pair.child.kill();
  pair.run();
  CHECK(end.is(Error::peer_lost));
}

TEST_CASE("A device that fails ends its own operations and not the connection", "[stand-in]") {
  Pair pair{
      EACH_LINK, [](Child& child) {
        Buffer buffer{MemoryKind::device, kLarge};
        make_device_fault();
        for (const ConstView data : {ConstView{buffer.subview(0, 8)}, ConstView{buffer}}) {
          EXPECT(thrown_by([&] { child.peer.send_data(1, data); }).code == Error::device_failure);
          EXPECT(thrown_by([&] { child.peer.receive_data(2, buffer); }).code ==
                 Error::device_failure);
        }
        child.peer.send_data(1, "host"sv);
        child.peer.close();
      }};
  Buffer data{MemoryKind::device, kLarge};
  std::size_t received = 0;
  pair.peer.async_receive_data(
      1, data, [&](const error_code&, const auto& info) { received = info.size(); });
  pair.peer.send_data(2, pattern(8));
  pair.peer.send_data(2, buffer_of(MemoryKind::device, pattern(kLarge)));
  pair.run();
  CHECK(bytes_of(data.subview(0, received)) == bytes_of("host"sv));
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A device that fails while UCX copies into it ends the connection", "[stand-in]") {
  const int copy_has_started = GENERATE(0, 1);
  CAPTURE(copy_has_started);
  Pair pair{Fabric::shared_memory,
            [](Child& child) {
              Buffer buffer{MemoryKind::device, kLarge};
              make_device_fault(child.argument == 0 ? "imports" : "records");
              EXPECT(thrown_by([&] { child.peer.receive_data(1, buffer); }).code ==
                     Error::device_failure);
              EXPECT(contains(child.peer.describe(), "CUDA_ERROR_ILLEGAL_ADDRESS"));
            },
            copy_has_started};
  const Buffer buffer{MemoryKind::device, kLarge};
  error_code error;
  pair.peer.send_data(1, buffer, {}, error);
  if (!error) pair.peer.flush({}, error);
  CHECK(error == Error::peer_lost);
  CHECK(pair.child.succeeded());
}

}  // namespace
}  // namespace test

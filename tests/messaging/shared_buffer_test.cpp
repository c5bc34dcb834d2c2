#include <fstream>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::Buffer;
using halyard::MemoryKind;

constexpr std::size_t kOddSize = (std::size_t{3} << 20U) + 17;

Buffer shared_copy_of(const Data& data) {
  Buffer buffer{MemoryKind::shared, data.size()};
  halyard::copy(buffer, data);
  return buffer;
}

TEST_CASE("A shared buffer is copied once on one host and like any other elsewhere") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, [](Child& child) {
              const Data data = pattern(kOddSize);
              const Buffer buffer = shared_copy_of(data);
              child.peer.send_data(1, buffer);
              child.peer.send_data(
                  1, {buffer.subview(0, 5), halyard::ConstView{data}.subview(5, 70'000),
                      buffer.subview(70'005, 1'000'000), buffer.subview(1'070'005)});
              halyard::Message reply = child.peer.call(2, buffer);
              Data back(kOddSize);
              reply.fetch(back);
              EXPECT(back == data);
              child.peer.close();
            }};
  const Data expected = pattern(kOddSize);
  Buffer shared{MemoryKind::shared, kOddSize};
  pair.peer.receive_data(1, shared);
  CHECK(std::ranges::equal(shared.as_span<std::uint8_t>(), expected));
  Data plain(kOddSize);
  const halyard::MutableView view = plain;
  pair.peer.receive_data(1, {view.subview(0, 999'999), view.subview(999'999)});
  CHECK(plain == expected);
  halyard::Message call = pair.peer.receive(2);
  call.fetch(shared);
  call.reply(shared);
  pair.peer.wait_closed();
  CHECK(pair.peer.counters().bytes_mapped == (is_tcp(fabric) ? 0 : (4 * kOddSize) - 70'005));
  CHECK(pair.child.succeeded());
}

TEST_CASE("A stopped receiver gets no bytes that were written after a shared send gave up") {
  Pair pair{Fabric::shared_memory, [](Child& child) {
              Data data(100'000);
              halyard::Message message = child.peer.receive(1);
              Outcome fetch;
              message.async_fetch(data, fetch.handler());  // Its pull leaves at once.
              child.parent.tell();
              child.parent.hear();
              child.run();
              EXPECT(fetch.is(Error::withdrawn) && data == Data(data.size()));
            }};
  Buffer buffer = shared_copy_of(pattern(100'000));
  Outcome send;
  pair.peer.async_send_data(1, buffer, {.timeout = 1s}, send.handler());
  pair.child.hear();
  pair.run();
  REQUIRE(send.is(asio::error::timed_out));
  halyard::copy(buffer, pattern(100'000, 1));
  pair.child.tell();
  CHECK(pair.child.succeeded());
}

int mapped_segments() {
  std::ifstream maps{"/proc/self/maps"};
  int count = 0;
  for (std::string line; std::getline(maps, line);)
    count += contains(line, "memfd:halyard") ? 1 : 0;
  return count;
}

TEST_CASE("A receiver does not keep the shared buffers that its peer has freed") {
  constexpr std::size_t size = std::size_t{20} << 20U;
  Pair pair{Fabric::shared_memory, [](Child& child) {
              const Data data = pattern(size);
              for (int round = 0; round < 8; ++round) {
                child.peer.send_data(1, shared_copy_of(data));
                halyard::trim_pools();
              }
              child.parent.tell();
              child.parent.hear();
            }};
  Data data(size);
  const std::size_t before = resident_bytes();
  const int segments_before = mapped_segments();
  for (int round = 0; round < 8; ++round) pair.peer.receive_data(1, data);
  pair.run_until_told(pair.child);
  CHECK(pair.peer.counters().bytes_mapped == 8 * size);
  CHECK(resident_bytes() < before + (size / 2));
  CHECK(mapped_segments() <= segments_before + 1);
  pair.child.tell();
  CHECK(pair.child.succeeded());
}

TEST_CASE("With no driver or no device all that needs one is a named error") {
  Process child{[](const Line& /*parent*/, const Arguments& /*arguments*/) {
                  const error_code why = halyard::Device::obstacle();
                  EXPECT(why == Error::no_driver || why == Error::no_device);
                  EXPECT(halyard::Device::count() == 0 && contains(why.message(), "CUDA driver"));
                  for (const MemoryKind kind : halyard::memory_kinds) {
                    const error_code error = thrown_by([&] { return Buffer{kind, 8}; }).code;
                    EXPECT(error == (needs_device(kind) ? why : error_code{}));
                  }
                  EXPECT(thrown_by([] { return halyard::Queue{}; }).code == why);
                  EXPECT(thrown_by([] { const halyard::DeviceMap map; }).code == why);

                  Loopback both;
                  Data data(8);
                  const halyard::MutableView false_device{data.data(), 8, MemoryKind::device};
                  EXPECT(thrown_by([&] { both.peer.send_data(1, false_device); }).code == why);
                  EXPECT(thrown_by([&] { both.other.receive_data(1, false_device); }).code == why);
                  EXPECT(both.peer.device_path() == halyard::DevicePath::staged);
                  halyard::Communicator world = halyard::join(both.worker);
                  EXPECT(thrown_by([&] { world.broadcast(false_device, 0); }).code == why);
                  world.barrier();
                },
                {},
                {"env", "CUDA_VISIBLE_DEVICES="}};
  CHECK(child.succeeded());
}

}  // namespace
}  // namespace test

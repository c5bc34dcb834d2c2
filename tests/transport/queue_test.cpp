#include "transport/queue/queue.hpp"

#include <deque>
#include <random>

#include "net/local_sockets.hpp"
#include "support/catch.hpp"
#include "transport/copy_choice.hpp"

namespace test {
namespace {

namespace queues = halyard::queues;
using queues::RecordKind;
using Words = std::vector<std::uint64_t>;

constexpr std::size_t kCapacity = 2048;

struct Queue {
  [[nodiscard]] std::span<std::byte> bytes() { return std::as_writable_bytes(std::span{memory}); }

  bool write(const Words& words) {
    std::byte* const place = writer.reserve(words.size() * 8);
    if (place == nullptr) return false;
    halyard::copy_bytes(place, words.data(), words.size() * 8);
    writer.commit(RecordKind::frame, words.size() * 8);
    return true;
  }

  std::optional<Words> read() {
    while (reader.has_record()) {
      const auto [kind, record] = reader.take();
      if (kind == RecordKind::wrap) continue;
      REQUIRE(kind == RecordKind::frame);
      Words words(record.size() / 8);
      halyard::copy_bytes(words.data(), record.data(), record.size());
      return words;
    }
    return std::nullopt;
  }

  Words memory = Words(kCapacity / 8);
  queues::Word consumed = 0;
  queues::QueueWriter writer{bytes(), consumed};
  queues::QueueReader reader{bytes()};
};

TEST_CASE("A writer that stops before or after it rings a doorbell costs nobody a wake-up") {
  halyard::SleepFlag flag{};
  int rings = 0;
  const auto wake = [&] { flag.ring_if_raised([&] { ++rings; }); };
  flag.raise();
  flag.ring_if_raised(wake);  // A second writer comes while the first has yet to ring.
  wake();
  CHECK(rings == 1);

  flag.raise();
  flag.ring_if_raised([&] { flag.raise(); });  // The owner sleeps again before the first goes on.
  wake();
  CHECK(rings == 2);
}

TEST_CASE("A queue never takes old payload for a record, and never loses one") {
  for (unsigned seed = 1; seed <= 50; ++seed) {
    CAPTURE(seed);
    std::minstd_rand random{seed};
    Queue queue;
    std::deque<Words> in_flight;
    for (int step = 0; step < 2000; ++step) {
      if (random() % 2 == 0) {
        // Every word would be a valid record's in one of the next laps.
        const std::uint64_t lap =
            (2 * ((queue.writer.position() / kCapacity) + (random() % 3))) + 1;
        const bool is_long = random() % (1 + seed) == 0;
        const Words words(random() % (is_long ? kCapacity / 3 / 8 : 8),
                          (lap << 32U) | (1U << 24U) | 8U);
        const bool must_fit =
            queue.writer.has_room((words.size() * 8) + 128, (kCapacity / 3) + 128);
        if (queue.write(words)) {
          in_flight.push_back(words);
        } else {
          REQUIRE((!must_fit && queue.consumed != queue.writer.position()));
        }
      } else if (const std::optional<Words> words = queue.read()) {
        REQUIRE((!in_flight.empty() && *words == in_flight.front()));
        in_flight.pop_front();
      } else {
        REQUIRE(in_flight.empty());
      }
      if (random() % 4 == 0) queue.consumed = queue.reader.position();
    }
  }
}

TEST_CASE("A queue's reader refuses a record that would end outside the buffer") {
  Queue queue;
  queue.memory[0] = (std::uint64_t{1} << 32U) | (1U << 24U) | GENERATE(kCapacity - 8, 0xff'ffffUL);
  REQUIRE(queue.reader.has_record());
  const auto [kind, bytes] = queue.reader.take();
  CHECK((kind == RecordKind{} && bytes.empty()));
}

TEST_CASE("A queue's writer stays inside the buffer whatever its reader claims") {
  Queue queue;
  queue.consumed = GENERATE(UINT64_MAX, 12'345UL);
  for (int i = 0; i < 100; ++i) {
    const std::byte* const place = queue.writer.reserve(500);
    if (place == nullptr) break;
    CHECK(place + 500 <= queue.bytes().data() + kCapacity);
    queue.writer.commit(RecordKind::frame, 500);
  }
}

TEST_CASE("A copy choice mostly takes the faster way, and notices when that changes") {
  halyard::transport::CopyChoice choice;
  for (const bool kernel_is_faster : {true, false, true}) {
    int slow = 0;
    for (int i = 0; i < 4000; ++i) {
      const bool is_slow = choice.by_kernel() != kernel_is_faster;
      slow += is_slow && i >= 2000 ? 1 : 0;
      choice.note(choice.by_kernel(), 1'000'000, std::chrono::microseconds{is_slow ? 150 : 100});
    }
    CHECK(slow <= 20);
  }
}

TEST_CASE("A copy choice that follows another makes no trial of its own, until it is left alone") {
  halyard::transport::CopyChoice choice;
  const auto transfer = [&] {
    const bool by_kernel = choice.by_kernel();
    choice.note(by_kernel, 1'000'000, std::chrono::microseconds{by_kernel ? 150 : 100});
    return by_kernel;
  };
  for (int i = 0; i < 100; ++i) {
    choice.follow(true);
    CHECK((transfer() && transfer()));
  }
  for (int i = 0; i < 25; ++i) transfer();
  CHECK_FALSE(choice.by_kernel());
}

}  // namespace
}  // namespace test

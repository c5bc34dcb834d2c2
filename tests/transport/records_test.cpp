// A socket's stream, cut at random, between two real channels.

#include "transport/socket/records.hpp"

#include <random>

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"
#include "transport/link.hpp"

namespace test {
namespace {

using halyard::sockets::RecordReader;

/// Takes the frames of `rig.a` to `rig.b` as a stream.
class Stream : RecordReader::Owner {
 public:
  Stream(Rig& rig, std::uint64_t token) : rig_{rig}, reader_{*this, rig.b.channel, token} {}

  void write(std::uint32_t length, halyard::Bytes record) {
    bytes_.resize(bytes_.size() + 4);
    protocol::WireWriter{&*(bytes_.end() - 4)}.put(length);
    bytes_.insert(bytes_.end(), record.begin(), record.end());
  }

  /// False if the stream is malformed.
  bool read(std::size_t most) {
    std::size_t size = 0;
    most = std::min(most, bytes_.size());
    for (const iovec& part : reader_.prepare(*scratch_)) {
      const std::size_t count = std::min(part.iov_len, most - size);
      halyard::copy_bytes(part.iov_base, bytes_.data() + size, count);
      size += count;
    }
    bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(size));
    return reader_.on_read(*scratch_, size);
  }

  /// Moves what each side has to send, but at most `most` bytes of the stream. False if idle.
  bool step(std::size_t most) {
    while (rig_.a.pump() || rig_.b.pump()) {
    }
    const bool has_work =
        !rig_.a.link.in_flight.empty() || !rig_.b.link.in_flight.empty() || !bytes_.empty();
    for (const Frame& frame : std::exchange(rig_.a.link.in_flight, {}))
      write(static_cast<std::uint32_t>(frame.size()), frame);
    for (const Frame& frame : std::exchange(rig_.b.link.in_flight, {}))
      rig_.a.channel.on_frame(frame);
    if (rig_.a.link.take_waiting_frame()) rig_.a.channel.on_link_ready();
    if (rig_.b.link.take_waiting_frame()) rig_.b.channel.on_link_ready();
    REQUIRE(read(most));
    return has_work;
  }

  std::size_t lifeline_bytes = 0;

 private:
  void on_lifeline_record(halyard::Bytes bytes) override { lifeline_bytes += bytes.size(); }

  Rig& rig_;
  RecordReader reader_;
  Frame bytes_;
  std::unique_ptr<halyard::sockets::Scratch> scratch_ =
      std::make_unique<halyard::sockets::Scratch>();
};

constexpr std::uint64_t kTokenOfRig = 0x1122'3344'5566'7788;

TEST_CASE("Messages arrive whole wherever a socket's stream is cut, and receives are cancelled") {
  protocol::Link::Sizes sizes = kSizes;
  sizes.least_zero_copy = SIZE_MAX;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random{seed};
    std::deque<Send> sends;
    std::deque<Receive> receives;
    Rig rig{sizes};
    Stream stream{rig, kTokenOfRig};
    for (std::size_t i = 0; i < 5; ++i) {
      const std::size_t size = random() % (random() % 2 == 0 ? 100 : 3000);
      rig.a.channel.start_send(sends.emplace_back(1, pattern(size, i)));
      receives.emplace_back(1, size).start_at(rig.b);
      stream.write(halyard::sockets::kLifelineRecord | 1U, Frame(1));
      while (stream.step(1 + (random() % 90))) {
        if (random() % 16 != 0 || !receives.back().pending()) continue;
        if (protocol::Matcher::cancel(receives.back(), halyard::aborted()) ==
            protocol::Cancellation::too_late)
          rig.b.channel.receiver().detach(receives.back(), halyard::aborted());
        REQUIRE_FALSE(receives.back().pending());
        std::ranges::fill(receives.back().data, 0);
        receives.emplace_back(1, size).start_at(rig.b);
      }
      REQUIRE((sends.back().succeeded() && receives.back().succeeded()));
      REQUIRE(receives.back().data == pattern(size, i));
    }
    CHECK(stream.lifeline_bytes == 5);
    CHECK(rig.b.channel.receiver().payload_frames() == rig.a.channel.sender().payload_frames());
  }
}

TEST_CASE("A record with an impossible length ends a socket's stream") {
  using namespace halyard::sockets;
  for (const std::uint32_t length :
       {std::uint32_t{halyard::transport::kLargestFrame + 1}, kLifelineRecord | 9U, UINT32_MAX}) {
    Rig rig;
    Stream stream{rig, kTokenOfRig};
    stream.write(length, Frame(100));
    CHECK_FALSE(stream.read(SIZE_MAX));
  }
}

}  // namespace
}  // namespace test

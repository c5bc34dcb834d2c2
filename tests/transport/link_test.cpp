// The rules that every link must keep. To test a new link, add it to `kKinds`.
// tests/rdma/run.sh runs them over RDMA.

#include "transport/ucx/link.hpp"

#include <deque>
#include <functional>

#include "core/text.hpp"
#include "net/acceptor.hpp"
#include "protocol/wire.hpp"
#include "support/catch.hpp"
#include "support/pattern.hpp"
#include "transport/queue/link.hpp"
#include "transport/socket/link.hpp"
#include "transport/ucx/worker_pool.hpp"

namespace test {
namespace {

using halyard::Bytes;
using halyard::ConstView;
using halyard::Loop;
using halyard::transport::Link;
using FrameBytes = std::vector<std::byte>;
using LinkPair = std::array<std::unique_ptr<Link>, 2>;

constexpr std::uint64_t kToken = 0x1122'3344'5566'7788;

LinkPair ucx_links(Loop& loop, const halyard::Settings& settings, halyard::Transport transport) {
  halyard::ucx::prepare(settings);
  halyard::ucx::Contexts contexts{settings};
  const auto here = resolve({.host = "127.0.0.1"}, halyard::Lookup::numeric_only).at(0);
  const auto new_worker = [&] {
    halyard::ucx::WorkerPool pool{loop, contexts};
    if (transport == halyard::Transport::rdma) return pool.for_rdma({});
    return transport == halyard::Transport::tcp ? pool.for_network(here, here, {})
                                                : pool.for_shared_memory();
  };
  const auto first = new_worker();
  const auto second = new_worker();
  return {std::make_unique<halyard::ucx::Link>(first, second->address(), settings),
          std::make_unique<halyard::ucx::Link>(second, first->address(), settings)};
}

enum class Wire : std::uint8_t { local, plain, encrypted };

std::array<halyard::SecureSocket, 2> connected_sockets(Wire wire) {
  using halyard::SecureSocket;
  using halyard::Socket;
  if (wire == Wire::local) {
    auto [near, far] = Socket::pair();
    return {SecureSocket::local_client(std::move(near)),
            SecureSocket::local_server(std::move(far))};
  }
  const Socket listener = halyard::listen_at("127.0.0.1:0");
  Socket near = Socket::connecting_to(listener.local_address());
  Socket far;
  for (halyard::SocketAddress client; !far.is_open();) far = listener.accept(client);
  const auto psk = halyard::Psk::derive("the secret of this test", "test");
  return {
      SecureSocket::client(std::move(near), psk),
      SecureSocket::server(std::move(far), [psk](std::string_view) { return std::optional{psk}; })};
}

LinkPair socket_links(Loop& loop, Wire wire) {
  auto sockets = connected_sockets(wire);
  while (!sockets[0].is_trusted() || !sockets[1].is_trusted()) {
    for (halyard::SecureSocket& socket : sockets) {
      std::array<std::byte, 1> none{};
      halyard::error_code error;
      REQUIRE((socket.read(none, error) == 0 && !error));
    }
  }
  LinkPair links;
  for (std::size_t i = 0; i < 2; ++i) {
    if (wire == Wire::plain) sockets.at(i).drop_encryption();
    links.at(i) =
        std::make_unique<halyard::sockets::Link>(std::make_shared<halyard::sockets::LinkSet>(loop),
                                                 std::move(sockets.at(i)), halyard::Settings{});
  }
  return links;
}

// As the first two of so many ranks.
LinkPair queue_links(Loop& loop, int ranks) {
  namespace queues = halyard::queues;
  const auto segment = halyard::SharedSegment::create(queues::Layout::segment_size(ranks));
  const auto link_of = [&](int rank) {
    queues::Layout layout{halyard::SharedSegment::open(segment.handle()), ranks};
    return std::make_unique<queues::Link>(
        std::make_shared<queues::LinkSet>(loop, std::move(layout), rank, nullptr), 1 - rank,
        nullptr, halyard::Settings{});
  };
  return {link_of(0), link_of(1)};
}

struct LinkKind {
  const char* name = nullptr;
  halyard::Transport transport{};
  bool has_zero_copy = false;
  LinkPair (*make)(Loop&) = nullptr;
  /// Whether anyone but the peer can send to it.
  bool checks_token = true;
};

constexpr std::array kKinds{
    LinkKind{"UCX in shared memory", halyard::Transport::shared_memory, false,
             [](Loop& loop) { return ucx_links(loop, {}, halyard::Transport::shared_memory); }},
    LinkKind{"UCX in shared memory, with its rendezvous", halyard::Transport::shared_memory, true,
             [](Loop& loop) {
               halyard::Settings settings;
               settings.ucx["RNDV_THRESH"] = "32k";
               return ucx_links(loop, settings, halyard::Transport::shared_memory);
             }},
    LinkKind{"UCX over TCP", halyard::Transport::tcp, false,
             [](Loop& loop) { return ucx_links(loop, {}, halyard::Transport::tcp); }},
    LinkKind{"a socket", halyard::Transport::tcp, false,
             [](Loop& loop) { return socket_links(loop, Wire::plain); }},
    LinkKind{"an encrypted socket", halyard::Transport::tcp, false,
             [](Loop& loop) { return socket_links(loop, Wire::encrypted); }},
    LinkKind{"a local socket", halyard::Transport::tcp, false,
             [](Loop& loop) { return socket_links(loop, Wire::local); }},
    LinkKind{"a queue", halyard::Transport::shared_memory, false,
             [](Loop& loop) { return queue_links(loop, 2); }, false},
    LinkKind{"a short queue", halyard::Transport::shared_memory, false,
             [](Loop& loop) { return queue_links(loop, 256); }, false},
};

constexpr LinkKind kRdma{"UCX over RDMA", halyard::Transport::rdma, true,
                         [](Loop& loop) { return ucx_links(loop, {}, halyard::Transport::rdma); }};

/// One end of a link, in the place of a channel and its connection.
struct LinkEnd final : halyard::protocol::FrameSink, Link::Owner {
  void on_frame(Bytes frame) override { frames.emplace_back(frame.begin(), frame.end()); }

  bool on_zero_copy_chunk(Bytes head, std::uint64_t size, void* chunk) override {
    if (refuses_chunks) return false;
    on_frame(head);
    frames.back().resize(head.size() + size);
    waiting_chunks.emplace_back(chunk, halyard::MutableView{frames.back()}.subview(head.size()));
    if (!keeps_chunks) land_next();
    return true;
  }

  // By turns in one place, and in two as for a receive of several pieces.
  void land_next() {
    const auto [chunk, payload] = waiting_chunks.front();
    waiting_chunks.pop_front();
    const std::array two{payload.subview(0, payload.size() / 3),
                         payload.subview(payload.size() / 3)};
    ++landings;
    link->land(chunk,
               ++chunks_landed % 2 == 0 ? two : std::span<const halyard::MutableView>{&payload, 1},
               this);
  }

  std::optional<halyard::PieceCursor<halyard::MutableView>> place_of(
      const halyard::protocol::ChunkRest& chunk) override {
    parts.resize(chunk.done + chunk.left);
    const auto rest = halyard::MutableView{parts}.subview(chunk.done);
    places = {rest.subview(0, chunk.left / 3), rest.subview(chunk.left / 3)};
    return halyard::PieceCursor<halyard::MutableView>{places};
  }
  void on_chunk_part(const halyard::protocol::ChunkRest& chunk, const std::byte* bytes,
                     std::size_t size) override {
    parts.resize(chunk.done + chunk.left);
    if (bytes != nullptr) std::copy_n(bytes, size, parts.data() + chunk.done);
    if (bytes == nullptr) bytes_in_place += size;
    if (size != chunk.left) return;
    on_frame(chunk.head);
    frames.back().insert(frames.back().end(), parts.begin(), parts.end());
  }
  void on_lifeline_bytes(Bytes bytes) override {
    lifeline.insert(lifeline.end(), bytes.begin(), bytes.end());
  }
  void on_landing_ended(void* landing, std::size_t /*size*/) override {
    landings -= landing == this ? 1 : 0;
  }
  void on_zero_copy_ended(void* send, bool was_taken) override {
    if (send == this) ++(was_taken ? chunks_taken : chunks_not_taken);
  }
  void on_link_ready() override { is_ready = true; }
  [[nodiscard]] bool established() const override { return !frames.empty(); }
  void on_link_event() override { ++events; }

  std::unique_ptr<Link> link;
  std::deque<FrameBytes> frames;
  halyard::protocol::OutgoingFrame outgoing;
  FrameBytes parts;
  std::array<halyard::MutableView, 2> places;
  std::size_t bytes_in_place = 0;
  FrameBytes lifeline;
  std::deque<std::pair<void*, halyard::MutableView>> waiting_chunks;
  bool keeps_chunks = false;
  bool refuses_chunks = false;
  int landings = 0;
  std::size_t chunks_landed = 0;
  std::size_t chunks_taken = 0;
  std::size_t chunks_not_taken = 0;
  int events = 0;
  bool is_ready = true;
};

FrameBytes bytes_of(std::size_t size, std::size_t seed = 0) {
  const Data data = pattern(size, seed);
  const Bytes bytes = ConstView{data}.as_span();
  return {bytes.begin(), bytes.end()};
}

FrameBytes head_with(std::uint64_t token) {
  FrameBytes head(16);
  halyard::protocol::WireWriter{head.data()}.put(token);
  return head;
}

FrameBytes frame_with(const FrameBytes& payload, std::uint64_t token = kToken) {
  FrameBytes frame = head_with(token);
  frame.insert(frame.end(), payload.begin(), payload.end());
  return frame;
}

struct Linked {
  explicit Linked(const LinkKind& kind) {
    LinkPair links = kind.make(loop);
    near.link = std::move(links[0]);
    far.link = std::move(links[1]);
    for (LinkEnd* end : {&near, &far}) end->link->attach(*end, *end, kToken);
    for (LinkEnd* end : {&near, &far}) send(*end, {});
    run_until([&] { return near.established() && far.established(); });
  }

  Linked(const Linked&) = delete;
  Linked& operator=(const Linked&) = delete;

  ~Linked() {
    if (!is_near_closed) near.link->close();
    far.link->close();
    for (LinkEnd* end : {&near, &far}) end->link->release_now();
  }

  void run_until(const std::function<bool()>& holds) {
    while (!holds()) {
      loop.begin_slice();
      loop.step();
      loop.check_clock();
    }
  }

  /// False if the link is still working on the frame.
  static bool start_send(LinkEnd& from, const ConstView& payload, std::uint64_t token = kToken) {
    const FrameBytes head = head_with(token);
    const halyard::PieceCursor cursor{std::span{&payload, 1}};
    std::ranges::copy(head, from.outgoing.reset(head.size(), cursor, payload.size()));
    from.is_ready = false;
    if (from.link->send(from.outgoing)) from.is_ready = true;
    return from.is_ready;
  }

  void send(LinkEnd& from, const FrameBytes& payload, std::uint64_t token = kToken) {
    const ConstView view = payload;
    start_send(from, view, token);
    run_until([&] { return from.is_ready; });
  }

  void close_near() {
    is_near_closed = true;
    near.link->close();
  }

  Loop loop{std::chrono::seconds{1}};
  LinkEnd near;
  LinkEnd far;
  bool is_near_closed = false;
};

const LinkKind& each_kind() {
  if (!halyard::environment("TEST_ON_RDMA").empty()) return kRdma;
  return kKinds.at(GENERATE(Catch::Generators::range(std::size_t{0}, kKinds.size())));
}

TEST_CASE("A link delivers frames of all sizes whole and in order, whichever way they are sent") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  Linked pair{kind};
  Link& link = *pair.near.link;
  CHECK(link.transport() == kind.transport);
  const Link::Sizes& sizes = link.sizes();
  REQUIRE(kind.has_zero_copy == (sizes.least_zero_copy != SIZE_MAX));

  std::deque<FrameBytes> sent = pair.far.frames;
  for (std::size_t round = 0; round < 20; ++round) {
    for (const std::size_t size : {std::size_t{0}, std::size_t{1}, std::size_t{76},
                                   std::size_t{2000}, sizes.copied_chunk, std::size_t{300'000}}) {
      FrameBytes payload = bytes_of(size, round);
      const FrameBytes& frame = sent.emplace_back(frame_with(payload));
      if (frame.size() > sizes.largest_inline || !link.try_send(frame))
        pair.send(pair.near, payload);
      std::ranges::fill(payload, std::byte{});  // The link is done with it.
    }
    if (!kind.has_zero_copy) continue;
    const FrameBytes payload =
        bytes_of(round % 2 == 0 ? sizes.least_zero_copy : sizes.most_zero_copy / 8, round);
    const FrameBytes head = head_with(kToken);
    sent.push_back(frame_with(payload));
    link.send_zero_copy(head, payload, &pair.near);
    pair.run_until([&] { return pair.near.chunks_taken > round; });
  }
  pair.run_until([&] { return pair.far.frames.size() >= sent.size() && pair.far.landings == 0; });
  CHECK((pair.far.frames == sent));
  CHECK(link.failure() == nullptr);
}

TEST_CASE(
    "A link has many zero-copy chunks out, which hold up no frame and may wait or be refused") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  if (!kind.has_zero_copy) return;
  const FrameBytes head = head_with(kToken);
  const FrameBytes payload = bytes_of(40'000);
  Linked pair{kind};
  pair.far.keeps_chunks = true;
  for (int i = 0; i < 32; ++i) pair.near.link->send_zero_copy(head, payload, &pair.near);
  pair.send(pair.near, bytes_of(10));
  pair.run_until([&] { return pair.far.frames.size() == 34; });
  CHECK((pair.far.frames.back() == frame_with(bytes_of(10))));
  CHECK(pair.near.chunks_taken == 0);

  for (int i = 0; i < 30; ++i) pair.far.land_next();
  pair.far.link->drop(pair.far.waiting_chunks.front().first);
  pair.run_until([&] { return pair.near.chunks_taken == 31 && pair.far.landings == 0; });
  CHECK(std::ranges::count(pair.far.frames, frame_with(payload)) == 30);

  pair.far.refuses_chunks = true;
  pair.near.link->send_zero_copy(head, payload, &pair.near);
  pair.run_until([&] { return pair.near.chunks_not_taken == 1; });
  CHECK(pair.near.link->failure() == nullptr);

  pair.close_near();
  pair.near.link->release_now();
  CHECK((pair.near.chunks_taken == 31 && pair.near.chunks_not_taken == 2));
  pair.far.link->drop(pair.far.waiting_chunks.back().first);
}

TEST_CASE("A link drops a frame with another token") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  if (!kind.checks_token) return;
  Linked pair{kind};
  pair.send(pair.near, bytes_of(10, 1), kToken + 1);
  pair.send(pair.near, bytes_of(10, 2));
  pair.run_until([&] { return pair.far.frames.size() > 1; });
  CHECK((pair.far.frames.at(1) == frame_with(bytes_of(10, 2))));
}

TEST_CASE("A link whose peer does not read holds back one frame, and loses none") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  Linked pair{kind};
  const FrameBytes payload = bytes_of(pair.near.link->sizes().copied_chunk);
  const ConstView view = payload;
  std::size_t sent = 1;
  for (; Linked::start_send(pair.near, view); ++sent) REQUIRE(sent < 10'000);

  for (int i = 0; i < 100; ++i) pair.near.link->poll();
  CHECK(pair.far.frames.size() == 1);
  pair.run_until([&] { return pair.near.is_ready && pair.far.frames.size() > sent; });
  CHECK(pair.far.frames.size() == sent + 1);
  CHECK((pair.far.frames.back() == frame_with(payload)));
}

TEST_CASE("A frame that a link has taken arrives with no further poll of the sender") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  Linked pair{kind};
  pair.send(pair.near, bytes_of(20'000));
  while (pair.far.frames.size() < 2) pair.far.link->poll();
  CHECK((pair.far.frames.back() == frame_with(bytes_of(20'000))));
}

TEST_CASE("A closed link gives back the frame that it was working on, and delivers no more") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  Linked pair{kind};
  const FrameBytes payload = bytes_of(pair.near.link->sizes().copied_chunk);
  const ConstView view = payload;
  for (int sent = 0; Linked::start_send(pair.near, view); ++sent) REQUIRE(sent < 10'000);

  pair.close_near();
  pair.run_until([&] { return pair.near.link->try_release(); });
  CHECK(pair.near.is_ready);
  CHECK(pair.near.landings == 0);
  CHECK(pair.near.link->poll() == 0);
  CHECK(pair.near.frames.size() == 1);
  for (std::size_t i = 1; i < pair.far.frames.size(); ++i)
    CHECK((pair.far.frames[i] == frame_with(payload)));
}

TEST_CASE("A link delivers chunks of any number of pieces, and a socket reads them into place") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  Linked pair{kind};
  const FrameBytes payload = bytes_of(pair.near.link->sizes().copied_chunk);
  FrameBytes head = head_with(kToken);
  head[8] = static_cast<std::byte>(halyard::protocol::FrameKind::chunk);
  head.resize(halyard::protocol::kChunkHeadSize);
  FrameBytes whole = head;
  whole.insert(whole.end(), payload.begin(), payload.end());
  for (const std::size_t piece_size : {payload.size(), 3000UL, 7UL}) {
    std::vector<ConstView> pieces;
    for (std::size_t offset = 0; offset < payload.size(); offset += piece_size)
      pieces.push_back(ConstView{payload}.subview(offset, piece_size));
    std::ranges::copy(head,
                      pair.near.outgoing.reset(head.size(), halyard::PieceCursor<ConstView>{pieces},
                                               payload.size()));
    pair.near.is_ready = pair.near.link->send(pair.near.outgoing);
    const std::size_t before = pair.far.frames.size();
    pair.run_until([&] { return pair.near.is_ready && pair.far.frames.size() > before; });
    CHECK((pair.far.frames.back() == whole));
  }
  if (pair.near.link->carries_lifeline() && kind.transport == halyard::Transport::tcp)
    CHECK(pair.far.bytes_in_place >= 3 * (payload.size() - 16384));
}

TEST_CASE("A link that carries the lifeline delivers both before it ends") {
  const LinkKind& kind = each_kind();
  INFO(kind.name);
  Linked pair{kind};
  if (!pair.near.link->carries_lifeline()) return;
  const FrameBytes payload = bytes_of(pair.near.link->sizes().copied_chunk);
  const ConstView view = payload;
  std::size_t sent = 1;
  for (; Linked::start_send(pair.near, view); ++sent) REQUIRE(sent < 10'000);
  CHECK(pair.near.link->send_on_lifeline(bytes_of(5, 1)));
  pair.run_until([&] { return pair.near.is_ready && pair.far.lifeline.size() == 5; });
  CHECK(pair.near.link->send_on_lifeline(bytes_of(1, 2)));
  pair.close_near();
  pair.run_until([&] { return pair.far.link->failure() != nullptr; });
  while (pair.far.link->poll() != 0) {
  }
  CHECK_FALSE(pair.far.link->is_violated());
  CHECK(pair.far.frames.size() == sent + 1);
  CHECK((pair.far.frames.back() == frame_with(payload)));
  CHECK(pair.far.lifeline.size() == 6);
}

TEST_CASE("A link asks its owner for a pump") {
  const LinkKind& kind = each_kind();
  Linked pair{kind};
  const int before = pair.near.events;
  pair.near.link->request_pump();
  CHECK(pair.near.events == before + 1);
}

}  // namespace
}  // namespace test

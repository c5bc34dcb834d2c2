#pragma once

#include <functional>
#include <memory>
#include <string>

#include "progress/loop.hpp"
#include "transport/link.hpp"
#include "transport/queue/layout.hpp"

namespace halyard::queues {

/// A second link beside a queue, which carries only the chunks that go from device to device.
///
/// It costs nothing until it is needed, and then takes no round trip of its own. A sender publishes
/// its address before it announces a payload. The receiver publishes its own and connects before it
/// pulls, and the sender connects when it has the pull.
///
/// A payload keeps its order: the queue is read before each chunk, and the payload's next frame in
/// the queue is sent only after the receiver has seen the chunks before it.
class Bypass final : private protocol::FrameSink, private DeferredTask {
 public:
  /// This side before it is connected, or why there is none. `connect` throws a system error.
  struct Port {
    std::string address{};
    std::function<std::unique_ptr<transport::Link>(const std::string& peer_address)> connect{};
    std::string obstacle{};
  };
  /// Throws a system error.
  using MakePort = std::function<Port()>;

  /// `read_queue` delivers some frames, and returns zero if there were none.
  Bypass(MakePort make_port, std::function<unsigned()> read_queue, transport::Link::Owner& owner,
         protocol::FrameSink& sink, std::uint64_t token)
      : make_port_{std::move(make_port)},
        read_queue_{std::move(read_queue)},
        owner_{owner},
        sink_{sink},
        token_{token} {}

  /// Null until it has been opened.
  [[nodiscard]] transport::Link* link() const { return link_.get(); }

  // The next two return why device memory cannot go this way, or nothing. After such an obstacle,
  // `drop_port` or `close`, they must not be called again.

  /// Makes the port, and publishes its address.
  std::string listen(BypassEnd& own);
  /// Also connects, but does nothing at all while the peer has published no address.
  std::string open(BypassEnd& own, const BypassEnd& peers);

  /// Frees a port that will never be connected. That waits until the loop polls no source.
  void drop_port(Loop& loop) { loop.defer(*this); }

  void close() {
    port_ = {};
    if (link_ != nullptr) link_->close();
  }

 private:
  void run_deferred() override { port_ = {}; }

  // Only zero-copy chunks go this way, so these four are never needed.
  void on_frame(Bytes /*frame*/) override {}
  void on_link_ready() override {}
  std::optional<PieceCursor<MutableView>> place_of(const protocol::ChunkRest& /*chunk*/) override {
    return std::nullopt;
  }
  void on_chunk_part(const protocol::ChunkRest& /*chunk*/, const std::byte* /*bytes*/,
                     std::size_t /*size*/) override {}

  bool on_zero_copy_chunk(Bytes head, std::uint64_t size, void* chunk) override;
  void on_landing_ended(void* landing, std::size_t size) override {
    sink_.on_landing_ended(landing, size);
  }
  void on_zero_copy_ended(void* send, bool was_taken) override {
    sink_.on_zero_copy_ended(send, was_taken);
  }
  /// No frame ever passes both ways, so UCX may still be connecting.
  [[nodiscard]] bool established() const override { return false; }

  MakePort make_port_;
  Port port_;
  std::function<unsigned()> read_queue_;
  transport::Link::Owner& owner_;
  protocol::FrameSink& sink_;
  std::uint64_t token_;
  std::unique_ptr<transport::Link> link_;
};

}  // namespace halyard::queues

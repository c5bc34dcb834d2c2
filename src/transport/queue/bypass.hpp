#pragma once

#include <functional>
#include <memory>

#include "transport/link.hpp"

namespace halyard::queues {

/// A second link beside a queue, which carries only the chunks that go from device to device. It is
/// opened when the first such chunk is planned.
///
/// A payload keeps its order: the queue is read before each chunk, and the payload's next frame in
/// the queue is sent only after the receiver has seen the chunks before it.
class Bypass final : private protocol::FrameSink {
 public:
  /// Throws a system error.
  using Open = std::function<std::unique_ptr<transport::Link>()>;

  /// `read_queue` delivers some frames, and returns zero if there were none.
  Bypass(Open open, std::function<unsigned()> read_queue, transport::Link::Owner& owner,
         protocol::FrameSink& sink, std::uint64_t token)
      : open_{std::move(open)},
        read_queue_{std::move(read_queue)},
        owner_{owner},
        sink_{sink},
        token_{token} {}

  /// Null until it has been opened.
  [[nodiscard]] transport::Link* link() const { return link_.get(); }

  /// Tries only once. Returns why device memory cannot go this way, or nothing.
  const std::string& open();

  void close() {
    open_ = nullptr;
    if (link_ != nullptr) link_->close();
  }

 private:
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

  Open open_;
  std::function<unsigned()> read_queue_;
  transport::Link::Owner& owner_;
  protocol::FrameSink& sink_;
  std::uint64_t token_;
  std::unique_ptr<transport::Link> link_;
  std::string obstacle_;
};

}  // namespace halyard::queues

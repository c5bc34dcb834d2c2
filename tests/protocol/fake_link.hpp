#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "protocol/link.hpp"

namespace test {

namespace protocol = halyard::protocol;
using halyard::ConstView;
using Frame = std::vector<std::byte>;

class FakeLink;

/// A chunk that stays in its sender's memory until the receiver's link reads it.
struct ZeroCopyChunk {
  FakeLink* from = nullptr;
  Frame head{};
  halyard::Bytes payload{};
  /// Null once its sender has the memory back.
  void* send = nullptr;
  bool was_taken = false;
  std::vector<halyard::MutableView> places{};
  void* landing = nullptr;
};

/// Like UCX's queue: it holds a few frames, and reads a waiting one only when there is room.
class FakeLink final : public protocol::Link {
 public:
  explicit FakeLink(const Sizes& sizes) { sizes_ = sizes; }

  bool try_send(halyard::Bytes frame) override {
    if (in_flight.size() >= capacity) return false;
    in_flight.emplace_back(frame.begin(), frame.end());
    return true;
  }

  bool send(protocol::OutgoingFrame& frame) override {
    copying_ = &frame;
    return take_waiting_frame();
  }

  void send_zero_copy(halyard::Bytes head, ConstView payload, void* send) override {
    chunks.push_back(std::make_shared<ZeroCopyChunk>(
        ZeroCopyChunk{this, {head.begin(), head.end()}, payload.as_span(), send}));
    unseen.push_back(chunks.back());
    (copying_ == nullptr ? in_flight : behind_copy_).emplace_back();
  }

  void land(void* chunk, std::span<const halyard::MutableView> places, void* landing) override {
    ZeroCopyChunk& started = *landings.emplace_back(static_cast<ZeroCopyChunk*>(chunk));
    started.places.assign(places.begin(), places.end());
    started.landing = landing;
  }

  void drop(void* chunk) override { answer(*static_cast<ZeroCopyChunk*>(chunk), true); }

  static void answer(ZeroCopyChunk& chunk, bool was_taken) {
    chunk.was_taken = was_taken;
    if (chunk.send != nullptr) chunk.from->answered.push_back(&chunk);
  }

  bool has_room_for(std::size_t frames, std::size_t /*bytes*/) override {
    return in_flight.size() + frames <= capacity;
  }
  bool is_peer_alive() override { return has_live_peer; }
  bool can_reach(ConstView /*on_device*/, Use /*use*/) override { return false; }
  void request_pump() override { wants_pump = true; }

  /// True if a frame was waiting and now has a place.
  bool take_waiting_frame() {
    if (in_flight.size() >= capacity || copying_ == nullptr) return false;
    Frame& frame = in_flight.emplace_back(copying_->size());
    const std::size_t half = frame.size() / 2;
    copying_->copy_out(0, std::span{frame}.first(half));
    copying_->copy_out(half, std::span{frame}.subspan(half));
    in_flight.insert(in_flight.end(), behind_copy_.begin(), behind_copy_.end());
    forget_waiting_frame();
    return true;
  }

  void forget_waiting_frame() {
    copying_ = nullptr;
    behind_copy_.clear();
  }

  /// An empty one stands for the head of the first `unseen` chunk.
  std::deque<Frame> in_flight;
  std::size_t capacity = 4;
  bool wants_pump = false;
  bool has_live_peer = true;

  std::deque<std::shared_ptr<ZeroCopyChunk>> chunks;  // All that it has sent.
  std::deque<std::shared_ptr<ZeroCopyChunk>> unseen;
  std::deque<ZeroCopyChunk*> answered;
  std::vector<std::shared_ptr<ZeroCopyChunk>> seen;  // The peer's, whose link may go first.
  std::deque<ZeroCopyChunk*> landings;

 private:
  protocol::OutgoingFrame* copying_ = nullptr;
  std::deque<Frame> behind_copy_;
};

}  // namespace test

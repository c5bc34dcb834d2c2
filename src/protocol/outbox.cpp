#include "protocol/outbox.hpp"

#include <algorithm>

namespace halyard::protocol {

void Outbox::post(FrameKind kind, std::uint64_t value) {
  if (shut_) return;
  controls_.push_back({.kind = kind, .value = value});
  link_.request_pump();
}

void Outbox::shut() {
  shut_ = true;
  controls_.clear();
  next_control_ = 0;
}

void Outbox::send_queued_controls() {
  while (!busy() && next_control_ < controls_.size()) {
    const Control control = controls_[next_control_++];
    WireWriter out{frame_.reset(kControlFrameSize, {}, 0)};
    Prefix{.token = token_, .kind = control.kind}.write(out);
    out.put(control.value);
    // `open` takes the long way, which makes UCX finish its own handshake while the peer is there.
    if (control.kind == FrameKind::open || !link_.try_send(frame_.head())) send_frame();
  }
  if (next_control_ == controls_.size()) {
    controls_.clear();
    next_control_ = 0;
  }
}

void Outbox::send_message(const MessageOutline& message) {
  const std::size_t head_size = message.head_size();
  const std::size_t payload_size = (message.flags & kAnnounced) != 0 ? 0 : message.size;
  if (try_send(link_, message, head_size + payload_size)) return;
  WireWriter out{frame_.reset(head_size, PieceCursor{message.pieces}, payload_size)};
  message.write_head(out, token_);
  send_frame();
}

void Outbox::send_batch(std::span<const ConstView, 1> records) {
  WireWriter out{
      frame_.reset(Prefix::kSize, PieceCursor<ConstView>{records}, records.front().size())};
  Prefix{.token = token_, .kind = FrameKind::batch}.write(out);
  send_frame();
}

std::size_t Outbox::send_chunk(std::uint64_t serial, std::uint64_t offset, std::uint64_t left,
                               PieceCursor<ConstView>& cursor, const Link::Sizes& sizes) {
  const ConstView run = left == 0 ? ConstView{} : cursor.peek().subview(0, sizes.most_lent);
  const bool lent = run.size() >= sizes.least_lent;
  const std::size_t size = lent ? run.size() : std::min<std::uint64_t>(left, sizes.copied_chunk);

  WireWriter out{frame_.reset(kChunkHeadSize, cursor, lent ? 0 : size)};
  Prefix{.token = token_, .kind = FrameKind::chunk}.write(out);
  out.put(serial);
  out.put(offset);
  out.put_bytes(std::array<std::byte, kChunkPadding>{});
  cursor.skip(size);
  if (!lent) {
    send_frame();
  } else if (!link_.lend(frame_.head(), run)) {
    state_ = State::lending;
  }
  return size;
}

void Outbox::send_frame() {
  if (!link_.send(frame_)) state_ = State::copying;
}

bool Outbox::release_payload() {
  if (state_ == State::copying) frame_.detach_payload();
  return state_ != State::lending;
}

}  // namespace halyard::protocol

#include "protocol/outbox.hpp"

#include <utility>

namespace halyard::protocol {

void Outbox::post(FrameKind kind, std::uint64_t value, MessageId id, std::uint8_t flags) {
  if (shut_) return;
  controls_.push_back({.kind = kind, .flags = flags, .id = id, .value = value});
  link_.request_pump();
}

void Outbox::post_pull_into(std::uint64_t serial, std::span<const Target> targets,
                            std::uint8_t flags) {
  if (shut_) return;
  post(FrameKind::pull_into, serial, 0, flags);
  WireWriter out{(controls_.back().rest = detail::Block{targets.size_bytes()}).data()};
  for (const Target& target : targets) {
    out.put(target.offset);
    out.put(target.size);
  }
}

void Outbox::post_help(std::uint64_t serial, std::uint64_t offset, const ArenaKey& pages) {
  if (shut_) return;
  post(FrameKind::help, serial);
  WireWriter out{(controls_.back().rest = detail::Block{8 + kArenaKeySize}).data()};
  out.put(offset);
  write_arena_key(out, pages);
}

void Outbox::shut() {
  shut_ = true;
  controls_.clear();
  next_control_ = 0;
}

void Outbox::send_queued_controls() {
  while (!busy() && next_control_ < controls_.size()) {
    const Control control = std::move(controls_[next_control_++]);
    WireWriter out{frame_.reset(kControlFrameSize + control.rest.size(), {}, 0)};
    Prefix{.token = token_, .kind = control.kind, .flags = control.flags, .id = control.id}.write(
        out);
    out.put(control.value);
    out.put_bytes({control.rest.data(), control.rest.size()});
    // Not `open`: a queued send makes UCX finish its own handshake while the peer is still there.
    const bool may_go_inline =
        control.kind != FrameKind::open && frame_.size() <= Link::kSmallFrameSize;
    if (!may_go_inline || !link_.try_send(frame_.head())) send_frame();
  }
  if (next_control_ == controls_.size()) {
    controls_.clear();
    next_control_ = 0;
  }
}

void Outbox::send_message(const MessageOutline& message, std::span<const ConstView> payload,
                          std::size_t size) {
  WireWriter out{frame_.reset(message.head_size(), PieceCursor{payload}, size)};
  message.write_head(out, token_);
  send_frame();
}

void Outbox::send_batch(std::span<const ConstView, 1> records, Label label) {
  WireWriter out{frame_.reset(Prefix::plain_size(label), PieceCursor<ConstView>{records},
                              records.front().size())};
  Prefix{.token = token_, .kind = FrameKind::batch}.write_plain(out, label);
  send_frame();
}

void Outbox::send_chunk(std::uint64_t serial, std::uint64_t offset, PieceCursor<ConstView> from,
                        std::size_t size) {
  write_chunk_head(WireWriter{frame_.reset(kChunkHeadSize, from, size)},
                   {.token = token_, .kind = FrameKind::chunk}, serial, offset);
  send_frame();
}

void Outbox::send_single_copy(std::uint64_t serial, std::uint64_t offset, const SingleCopy& copy) {
  constexpr std::size_t size = kControlFrameSize + 8 + kArenaKeySize;
  static_assert(size <= Link::kSmallFrameSize);
  WireWriter out{frame_.reset(size, {}, 0)};
  Prefix{.token = token_,
         .kind = FrameKind::single_copy,
         .flags = copy.by_kernel ? kByKernel : std::uint8_t{},
         .id = copy.ticket}
      .write(out);
  out.put(serial);
  out.put(offset);
  write_arena_key(out, copy.key);
  if (!link_.try_send(frame_.head())) send_frame();
}

}  // namespace halyard::protocol

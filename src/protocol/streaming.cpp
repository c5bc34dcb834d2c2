// The part of the sender that sends an announced payload once the receiver has pulled it.
#include <algorithm>
#include <utility>

#include "core/explained.hpp"
#include "protocol/sender.hpp"

namespace halyard::protocol {

[[gnu::noinline]] std::size_t Sender::send_chunk(SendOperation& send) {
  std::size_t size = 0;
  if (send.stream == nullptr) [[likely]] {
    size = send_plain_chunk(send);
  } else if (send.stream->next() != PayloadStream::Next::frame) {
    return send_zero_copy_chunk(send);
  } else if (const error_code error =
                 attempt([&] { size = send.stream->send_next(send.serial); })) {
    withdraw(send, error);
    return 0;
  } else if (send.stream->awaits_single_copy()) {
    leave_list<>(send);
    return 0;
  }
  if (send.on_device && size != 0) send.route.ways |= trace::kStaged;
  const Tail before = tail();
  tail_end_ = ++payload_frames_;
  count_streamed(send, size);
  tail_ = {before.frames + 1, before.bytes + size};
  const bool is_needed = !send.is_internal || !send.decided;
  tail_completed_by_ = send.stage == Stage::last_frame && is_needed ? send.serial : 0;
  on_frame_passed_to_link(send);
  return size;
}

std::size_t Sender::send_plain_chunk(SendOperation& send) {
  const std::uint64_t left = send.size - send.streamed;

  // The sender's copy and the receiver's overlap only if there are two chunks or more.
  const std::size_t chunk = sizes_.copied_chunk / (send.size < 2 * sizes_.copied_chunk ? 2 : 1);
  const std::size_t size = std::min<std::uint64_t>(left, chunk);
  outbox_.send_chunk(send.serial, send.streamed, send.cursor, size);
  send.cursor.skip(size);
  return size;
}

void Sender::count_streamed(SendOperation& send, std::size_t size) {
  send.streamed += size;
  counters_.bytes_sent += size;
  if (send.stream == nullptr ? send.streamed != send.size : !send.stream->is_finished()) return;
  leave_list<>(send);
  send.awaits_receipt = send.is_tentative;
  if (!send.awaits_receipt) end_stream(send);
}

void Sender::end_stream(SendOperation& send) {
  ++counters_.rendezvous_sent;
  send.stage = Stage::last_frame;
}

// In this and the next handlers, an unknown serial belongs to a send that was cancelled meanwhile.
void Sender::on_pull(std::uint64_t serial, const std::vector<Target>* targets, std::uint8_t flags) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stage != Stage::announced) return;
  if (send->is_held) [[unlikely]] {
    early_pulls_.try_emplace(serial, targets == nullptr ? std::nullopt : std::optional{*targets},
                             flags);
    return;
  }
  send->is_offered = send->is_refused = false;
  if (send->cancelled) [[unlikely]]
    return withdraw(*send, send->cancelled);
  const bool by_kernel = (flags & kByKernel) != 0;
  if (sizes_.follows_copy_choice && targets == nullptr && send->size >= sizes_.least_by_kernel)
    io_.follow(by_kernel, send->size);
  send->stage = Stage::streaming;
  send->route.start(serial, trace::kRendezvous);
  leave_list<>(*send);
  if (send->is_copy) {  // From now on a close waits for it.
    leave_list<StartOrder>(*send);
    unsent_.insert(std::ranges::upper_bound(unsent_, serial, {}, &SendOperation::serial), *send);
  }
  const auto pieces = send->pieces.views();
  send->cursor = PieceCursor{pieces};
  const std::vector<Target> none;
  if (send->copies_only) targets = &none;
  const auto avoids_a_copy = [&](const ConstView& piece) {
    return piece.size() >= sizes_.least_zero_copy ||
           (by_kernel && piece.size() >= sizes_.least_by_kernel) ||
           (piece.kind() == MemoryKind::shared && piece.size() >= sizes_.least_mapped);
  };
  if (targets != nullptr || send->on_device || std::ranges::any_of(pieces, avoids_a_copy))
    send->stream =
        io_.open_stream({.pieces = pieces,
                         .may_change = send->role == kReply,
                         .targets = targets,
                         .by_kernel = by_kernel,
                         .keeps_mappings = (flags & kKeepsMappings) != 0,
                         .allows_zero_copy = outbox_.allows_zero_copy(send->is_cancellable())},
                        outbox_, counters_);
  streaming_.push_back(*send);
  // The next frame may start a long single copy, and the peer should make its own meanwhile.
  if (send->stream != nullptr) outbox_.link().pause_reading();
}

// With no targets, nothing goes by a zero-copy send, which could not be rewound.
void Sender::on_tentative_pull(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stage != Stage::announced || send->is_held) return;
  const std::vector<Target> none;
  send->is_tentative = true;
  on_pull(serial, &none, 0);
}

void Sender::on_received(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || !std::exchange(send->awaits_receipt, false)) return;
  send->is_tentative = false;
  end_stream(*send);
  if (send != in_link_) on_payload_sent(*send);
}

void Sender::on_rewind(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || !std::exchange(send->is_tentative, false)) return;
  if (send->cancelled) return withdraw(*send, send->cancelled);
  if (send == in_link_) {
    outbox_.release_payload();
    in_link_ = nullptr;
  }
  leave_list<>(*send);
  send->stream.reset();
  send->streamed = 0;
  send->awaits_receipt = false;
  send->stage = Stage::announced;
  if (send->reply != nullptr) answered_.push_back(*send);
  outbox_.post(FrameKind::rewound, serial);
}

void Sender::on_single_copy_ended(std::uint64_t serial, bool taken) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stream == nullptr || !send->stream->awaits_single_copy()) return;
  streaming_.push_front(*send);
  if (taken) send->route.ways |= trace::kSingleCopy;
  count_streamed(*send, send->stream->end_single_copy(taken));
  send->stage == Stage::last_frame ? on_payload_sent(*send) : outbox_.link().pause_reading();
}

bool Sender::on_help(std::uint64_t serial, std::uint64_t offset, const ArenaKey& pages) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stream == nullptr || !send->stream->awaits_single_copy())
    return true;
  const Bytes share = send->stream->part_of_single_copy(offset, pages.size).as_span();
  if (share.size() != pages.size) return false;
  outbox_.post(io_.write(pages, share) ? FrameKind::helped : FrameKind::not_helped, serial);
  return true;
}

}  // namespace halyard::protocol

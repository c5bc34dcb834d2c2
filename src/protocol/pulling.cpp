// The part of the receiver that pulls announced payloads, and handles their loss.
#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "protocol/receiver.hpp"

namespace halyard::protocol {
namespace {

// A device's pool keeps this much. Giving more back to the driver would wait for running kernels.
constexpr std::uint64_t kMostStandInBytes = std::uint64_t{128} << 20U;

ReceiveStaging* staging_of(const Envelope& envelope) {
  return envelope.target == nullptr ? nullptr : envelope.target->staging.get();
}

void start_route(const Envelope& envelope, ReceiveOperation& receive) {
  receive.route.start(envelope.serial, envelope.is_pushed ? trace::kPushed : trace::kRendezvous);
}

std::vector<Target> targets_in(std::span<const MutableView> pieces, std::uint64_t size,
                               Outbox& outbox) {
  std::vector<Target> targets;
  std::uint64_t offset = 0;
  PieceCursor{pieces}.advance(size, [&](MutableView part) {
    if (part.kind() == MemoryKind::device && part.size() >= outbox.sizes().least_direct &&
        targets.size() < kMostTargets && outbox.link().can_reach(part, Link::Use::target)) {
      targets.push_back({offset, part.size()});
    }
    offset += part.size();
  });
  return targets;
}

bool gains_from_one_block(std::span<const MutableView> pieces, std::uint64_t size,
                          bool allows_zero_copy, Outbox& outbox) {
  if (!is_scattered(pieces, size))
    return !allows_zero_copy && !targets_in(pieces, size, outbox).empty();
  return size >= outbox.sizes().least_direct &&
         outbox.link().can_reach(PieceCursor{pieces}.peek(), Link::Use::target);
}

}  // namespace

[[gnu::noinline]] void Keeper::Delete::operator()(Keeper* keeper) const { delete keeper; }

// A receive from any peer must stay usable if this peer dies, so a keeper takes the payload. It
// also stands in for memory that the link may not have, or for a device's many small pieces.
bool Receiver::wants_keeper(const Envelope& envelope, const ReceiveOperation& receive,
                            bool allows_zero_copy) {
  if (envelope.size == 0) return false;
  if (receive.is_from_any_peer()) return true;
  if (envelope.is_pushed || matcher_.budget().outside() + envelope.size > kMostStandInBytes)
    return false;
  if (!receive.on_device) return envelope.is_offered && !allows_zero_copy;
  return gains_from_one_block(receive.pieces.views(), envelope.size, allows_zero_copy, outbox_);
}

[[gnu::noinline]] void Receiver::pull(Envelope& envelope, ReceiveOperation& receive) {
  envelope.payload = Payload::pulled;
  start_route(envelope, receive);
  const bool is_over_budget = matcher_.budget().outside() >= matcher_.budget().limit();
  const bool allows_zero_copy = outbox_.allows_zero_copy(receive.is_cancellable());
  if (wants_keeper(envelope, receive, allows_zero_copy) && try_keep(envelope, receive)) {
    wait_for_keeper(envelope, receive);
    envelope.is_tentative = is_over_budget && receive.is_from_any_peer();
  } else {
    envelope.target = &receive;
    receive.envelope = &envelope;
  }
  ReceiveOperation& target = *envelope.target;
  envelope.cursor = PieceCursor{target.pieces.views()};
  const bool may_land = (allows_zero_copy || envelope.keeper != nullptr) && !envelope.is_tentative;
  if (target.on_device) target.staging = io_.open_staging(envelope.size);
  if (target.on_device && may_land && !envelope.is_pushed)
    target.staging->targets = targets_in(target.pieces.views(), envelope.size, outbox_);
  if (envelope.is_offered && try_accept_offer(envelope, may_land)) return;
  if (envelope.is_tentative) {
    ++tentative_pulls_;
    return outbox_.post(FrameKind::tentative_pull, envelope.serial);
  }
  if (envelope.is_pushed) return;
  const bool link_writes = target.on_device || envelope.size >= outbox_.sizes().least_zero_copy;
  if (link_writes && !may_land) return outbox_.post_pull_into(envelope.serial, {});
  if (!target.on_device) {
    if (envelope.size >= outbox_.sizes().least_by_kernel) {
      envelope.by_kernel = io_.begin_pull(envelope.size, counters_.bytes_received);
      bytes_in_pulls_ += envelope.size;
    }
    return outbox_.post(FrameKind::pull, envelope.serial, static_cast<MessageId>(payload_frames_),
                        envelope.by_kernel == true ? kByKernel : 0);
  }
  outbox_.post_pull_into(envelope.serial, target.staging->targets,
                         io_.keeps_mappings() ? kKeepsMappings : 0);
}

Keeper& Receiver::keep(Envelope& envelope, Buffer memory) {
  envelope.keeper.reset(new Keeper{std::move(memory)});
  if (!envelope.is_pushed) window_.store_outside(envelope.keeper->memory.size());
  return *envelope.keeper;
}

bool Receiver::try_keep(Envelope& envelope, const ReceiveOperation& receive) {
  return !attempt([&] {
    const MutableView first = PieceCursor{receive.pieces.views()}.peek();
    const bool is_for_link = envelope.size >= outbox_.sizes().least_zero_copy;
    envelope.target = &keep(envelope, io_.allocate_near(first, envelope.size, is_for_link));
  });
}

void Receiver::wait_for_keeper(Envelope& envelope, ReceiveOperation& receive) {
  envelope.keeper->waiter = &receive;
  receive.envelope = &envelope;
  if (!receive.is_from_any_peer()) return;
  ++waiters_for_any_peer_;
  ++queues_[envelope.id].awaited_payloads;
}

ReceiveOperation* Receiver::take_waiter(Envelope& envelope) {
  ReceiveOperation* const receive = std::exchange(envelope.keeper->waiter, nullptr);
  if (receive == nullptr) return nullptr;
  receive->envelope = nullptr;
  if (receive->is_from_any_peer()) {
    --waiters_for_any_peer_;
    --queues_[envelope.id].awaited_payloads;
  }
  return receive;
}

void Receiver::finish_keeping(Envelope& envelope, const error_code& error) {
  envelope.payload = error ? Payload::cut_off : Payload::stored;
  envelope.target = nullptr;
  const bool is_tagged{envelope.label};
  const MessageId id = envelope.id;
  if (ReceiveOperation* const receive = take_waiter(envelope)) {
    error ? finish_receive(envelope, *receive, error) : deliver_kept(envelope, *receive);
  } else if (!in_list<ByPeer>(envelope) && !envelope.held) {
    discard(envelope);
  }
  if (!is_tagged) matcher_.reveal(queues_, id);
}

[[gnu::noinline]] void Receiver::deliver_kept(Envelope& envelope, ReceiveOperation& receive) {
  if (receive.route.since == 0) start_route(envelope, receive);
  if (envelope.payload == Payload::pulled) return wait_for_keeper(envelope, receive);
  receive.route.ways |= envelope.keeper->route.ways;
  if (envelope.payload != Payload::stored)
    return finish_receive(envelope, receive, Error::device_failure);
  finish_receive(envelope, receive, attempt([&] {
                   const ConstView kept = envelope.keeper->memory;
                   io_.copy(receive.pieces.views(), {&kept, 1}, envelope.size);
                 }));
}

// Frees the receive, and leaves the rest of the payload to a keeper. False if that is not possible.
bool Receiver::try_part(Envelope& envelope, ReceiveOperation& receive) {
  if (envelope.keeper != nullptr) return take_waiter(envelope) != nullptr;
  if (envelope.landings != 0 || (receive.staging && !receive.staging->targets.empty()) ||
      attempt([&] {
        if (receive.staging) receive.staging->settle();
        keep(envelope, io_.copy_of_start(receive.pieces.views(), envelope.arrived, envelope.size));
      })) {
    return false;
  }
  if (std::exchange(envelope.is_split, false)) {
    io_.drop(envelope.serial, true);
    envelope.is_split_dropped = true;
  }
  receive.staging.reset();
  receive.envelope = nullptr;
  envelope.target = envelope.keeper.get();
  envelope.cursor = PieceCursor{envelope.target->pieces.views()};
  envelope.cursor.skip(envelope.arrived);
  return true;
}

Cancellation Receiver::detach(ReceiveOperation& receive, const error_code& reason) {
  Envelope& envelope = *receive.envelope;
  if (!try_part(envelope, receive)) return Cancellation::too_late;
  const bool was_matched = receive.goal == ReceiveOperation::Goal::data;
  receive.finish(reason);
  if (was_matched) matcher_.put_back(envelope);
  return Cancellation::done;
}

Cancellation Receiver::abandon(ReceiveOperation& receive, const error_code& reason) {
  Envelope& envelope = *receive.envelope;
  // If the link may write chunks by itself, they need a destination, so a keeper takes over.
  const bool may_land = receive.staging ? !receive.staging->targets.empty()
                                        : outbox_.sizes().least_zero_copy != SIZE_MAX;
  if (may_land || envelope.landings != 0 || envelope.is_split || envelope.keeper != nullptr) {
    if (!try_part(envelope, receive)) return Cancellation::too_late;
  } else {
    receive.staging.reset();
    receive.envelope = nullptr;
    envelope.target = nullptr;
  }
  receive.finish(reason);
  return Cancellation::done;
}

Envelope* Receiver::expecting(const Chunk& chunk, std::uint64_t size) {
  Envelope* const envelope = announced_.get(chunk.serial);
  if (envelope == nullptr) return nullptr;
  const bool is_next = envelope->payload == Payload::pulled && !envelope->is_split &&
                       !envelope->is_split_dropped && chunk.offset == envelope->arrived &&
                       size <= envelope->size - chunk.offset;
  return is_next ? envelope : nullptr;
}

void Receiver::accept(Envelope& envelope, const Chunk& chunk, std::uint64_t size) {
  envelope.arrived += size;
  envelope.has_written |= size != 0;
  envelope.is_confirmed = chunk.confirmed;
}

std::optional<PieceCursor<MutableView>> Receiver::place_of(const Chunk& chunk, std::size_t left) {
  const Envelope* envelope = expecting(chunk, left);
  if (envelope == nullptr || envelope->target == nullptr || envelope->target->staging)
    return std::nullopt;
  return envelope->cursor;
}

bool Receiver::on_chunk_part(const Chunk& chunk, std::size_t left, const std::byte* bytes,
                             std::size_t size) {
  Envelope* envelope = expecting(chunk, left);
  if (envelope == nullptr) return false;
  if (bytes == nullptr) {
    envelope->cursor.skip(size);
  } else if (ReceiveStaging* staging = staging_of(*envelope)) {
    staging->write(envelope->cursor, {bytes, size});
  } else if (envelope->target != nullptr) {
    // The payloads that follow would evict this one just as its own end would.
    std::max(envelope->size, bytes_in_pulls_) >= kHugeOutput
        ? envelope->cursor.write({bytes, size}, copy_into_huge_output)
        : envelope->cursor.write({bytes, size}, [this](auto... range) { copy_.copy(range...); });
  }
  accept(*envelope, chunk, size);
  if (size < left) {
    counters_.bytes_received += size;
    return true;
  }
  count_payload_frame(size);
  if (envelope->landings != 0 && !std::exchange(envelope->is_overdue, true)) ++overdue_payloads_;
  finish_if_whole(*envelope);
  return true;
}

bool Receiver::on_single_copy(const Chunk& chunk, const SingleCopy& copy) {
  const ArenaKey& key = copy.key;
  Envelope* envelope = expecting(chunk, key.size);
  if (envelope == nullptr || key.size == 0 || key.size > outbox_.sizes().most_mapped ||
      (copy.by_kernel && envelope->by_kernel != true))
    return false;
  if (try_split(*envelope, copy)) return true;
  ReceiveStaging* const staging = staging_of(*envelope);
  using Read = PayloadIo::Read;
  const Read read =
      envelope->target == nullptr ? Read::done : io_.read(copy, envelope->cursor, staging);
  const bool taken = read == Read::done && (!copy.by_kernel || outbox_.link().is_peer_alive()) &&
                     io_.use_ticket(copy);
  envelope->has_written |= envelope->target != nullptr && read != Read::refused;
  if (!taken && staging != nullptr) staging->settle();  // These bytes will come again.
  end_single_copy(*envelope, taken ? key.size : 0, !copy.by_kernel);
  return true;
}

bool Receiver::try_split(Envelope& envelope, const SingleCopy& copy) {
  if (copy.by_kernel || copy.key.size < outbox_.sizes().least_split || envelope.target == nullptr ||
      envelope.landings != 0)
    return false;
  const auto share = io_.split(envelope.serial, copy, envelope.cursor.peek());
  if (share) outbox_.post_help(envelope.serial, envelope.arrived + share->start, share->pages);
  envelope.has_written |= share.has_value();
  has_unread_splits_ |= share.has_value();
  return envelope.is_split = share.has_value();
}

bool Receiver::on_helped(std::uint64_t serial, bool helped) {
  Envelope* const envelope = announced_.get(serial);
  if (envelope == nullptr) return false;
  const bool was_dropped = std::exchange(envelope->is_split_dropped, false);
  if (!was_dropped && !std::exchange(envelope->is_split, false)) return false;
  if (was_dropped) io_.forget(serial);
  end_single_copy(*envelope, was_dropped ? 0 : io_.join(serial, helped), true);
  return true;
}

// A single copy does not count as a frame with payload, because this answer acknowledges it.
void Receiver::end_single_copy(Envelope& envelope, std::size_t taken, bool is_mapped) {
  outbox_.post(taken != 0 ? FrameKind::taken : FrameKind::declined, envelope.serial);
  if (taken == 0) return;
  if (envelope.target != nullptr) {
    envelope.cursor.skip(taken);
    envelope.target->route.ways |= is_mapped ? trace::kSingleCopy : trace::kCopyByKernel;
  }
  accept(envelope, {}, taken);
  counters_.bytes_received += taken;
  if (is_mapped) counters_.bytes_mapped += taken;
  finish_if_whole(envelope);
}

void Receiver::end_pull(Envelope& envelope, std::uint64_t delivered) {
  const std::optional<bool> by_kernel = std::exchange(envelope.by_kernel, std::nullopt);
  if (!by_kernel) return;
  bytes_in_pulls_ -= envelope.size;
  io_.end_pull(*by_kernel, delivered, counters_.bytes_received);
}

void Receiver::finish_if_whole(Envelope& envelope) {
  if (envelope.arrived < envelope.size || envelope.landings != 0 || !envelope.is_confirmed ||
      envelope.is_rewinding)
    return;
  announced_.erase(envelope.serial);
  if (end_tentative(envelope)) outbox_.post(FrameKind::received, envelope.serial);
  end_pull(envelope, envelope.size);
  ++(envelope.is_pushed ? counters_.eager_received : counters_.rendezvous_received);
  if (ReceiveOperation* const target = envelope.target) {
    const std::uint64_t staged = counters_.bytes_staged;
    const error_code error = target->staging ? target->staging->finish(counters_) : error_code{};
    if (counters_.bytes_staged != staged) target->route.ways |= trace::kStaged;
    target->staging.reset();
    envelope.keeper != nullptr ? finish_keeping(envelope, error)
                               : finish_receive(envelope, *target, error);
  } else {
    envelope.payload = Payload::fetched;
    if (!envelope.held) discard(envelope);
  }
  if (stopped_) outbox_.request_pump();  // A close may be waiting for this.
}

// The payload of an announced message will never come.
void Receiver::lose(Envelope& envelope, Payload how) {
  decline_offer(envelope);
  announced_.erase(envelope.serial);
  end_pull(envelope, 0);
  end_tentative(envelope);
  const bool hid_others = !envelope.label && (envelope.keeper != nullptr ||
                                              (counters_.pending_calls != 0 && !stopped_));
  const MessageId id = envelope.id;
  envelope.payload = how;
  if (std::exchange(envelope.is_split, false)) io_.drop(envelope.serial, how == Payload::cut_off);
  if (envelope.is_split_dropped && how != Payload::cut_off) io_.forget(envelope.serial);
  ReceiveOperation* receive = std::exchange(envelope.target, nullptr);
  if (receive != nullptr) receive->staging.reset();
  if (envelope.keeper != nullptr) receive = take_waiter(envelope);
  // A receive that succeeds has written nothing but its message, so one that has part of this
  // payload cannot take another.
  const bool is_spoilt = envelope.has_written && envelope.keeper == nullptr;
  // A callee withdraws its reply at the deadline.
  const bool is_late = how == Payload::withdrawn && envelope.call != nullptr && !envelope.is_call &&
                       envelope.call->has_expired();
  const error_code loss = is_late ? timed_out() : error_of(how);
  if (!envelope.held) discard(envelope);
  if (receive != nullptr) {
    receive->envelope = nullptr;
    const bool depends_on_peer = how == Payload::cut_off && !receive->is_from_any_peer();
    if (receive->goal == ReceiveOperation::Goal::fetch || depends_on_peer) {
      receive->finish(loss);
    } else if (receive->cancelled || is_spoilt) {
      receive->finish(receive->cancelled.value_or(loss));
    } else {
      matcher_.restart(*receive);
    }
  }
  if (hid_others) matcher_.reveal(queues_, id);
}

}  // namespace halyard::protocol

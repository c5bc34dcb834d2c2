#include "device/staging.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "memory/measure.hpp"

namespace halyard {

Slots::Slots(std::size_t slot_size, std::uint64_t total, ConstView on_device)
    : slot_size_{std::min<std::uint64_t>(slot_size, total)},
      device_{Device::of(on_device)},
      pinned_{MemoryKind::pinned, (total > slot_size ? kCount : 1) * slot_size_, device_} {}

std::byte* Slots::data(std::uint64_t turn) {
  return pinned_.as_span().data() + (turn * slot_size_ % pinned_.size());
}

cuda::OwnStream& Slots::stream(std::uint64_t turn) {
  auto& stream = streams_[turn % (pinned_.size() / slot_size_)];
  return stream ? *stream : stream.emplace(device_.id());
}

void Slots::wait(std::uint64_t turn) {
  if (auto& stream = streams_[turn % (pinned_.size() / slot_size_)]) stream->wait();
}

Download::Download(std::vector<ConstView> pieces, std::size_t slot_size)
    : pieces_{std::move(pieces)},
      total_{std::transform_reduce(pieces_.begin(), pieces_.end(), std::size_t{0}, std::plus{},
                                   std::mem_fn(&ConstView::size))},
      slots_{slot_size, total_, *std::ranges::find_if(pieces_, is_on_device<ConstView>)},
      ahead_{pieces_} {}

Bytes Download::take(std::size_t most) {
  const std::uint64_t turn = taken_ / slots_.slot_size();
  const std::size_t offset = taken_ % slots_.slot_size();
  if (offset == 0) {
    fill_slots();
    slots_.wait(turn);
  }
  const std::size_t size = std::min({most, slots_.slot_size() - offset, total_ - taken_});
  taken_ += size;
  return {slots_.data(turn) + offset, size};
}

void Download::fill_slots() {
  while (requested_ < std::min(total_, taken_ + (Slots::kCount * slots_.slot_size()))) {
    const std::uint64_t turn = requested_ / slots_.slot_size();
    const std::size_t size = std::min(slots_.slot_size(), total_ - requested_);
    std::byte* to = slots_.data(turn);
    std::vector<Segment> segments;
    ahead_.advance(size, [&](ConstView part) {
      if (is_on_device(part)) {
        segments.push_back({to, part.data(), part.size()});
      } else {
        copy_bytes(to, part.data(), part.size());
      }
      to += part.size();
    });
    if (!segments.empty()) slots_.stream(turn).copy(segments);
    requested_ += size;
  }
}

void Upload::write(PieceCursor<MutableView>& to, Bytes from) {
  const std::byte* next = from.data();
  bool continues_piece = to.is_within_piece();
  to.advance(from.size(), [&](MutableView part) {
    if (is_on_device(part)) {
      stage(part, next, continues_piece);
    } else {
      copy_bytes(part.data(), next, part.size());
    }
    continues_piece = false;
    next += part.size();
  });
}

// Even an adjacent piece starts a new segment, because one copy must not span two allocations.
void Upload::stage(MutableView to, const std::byte* from, bool continues_piece) {
  Slots& slots = slots_ ? *slots_ : slots_.emplace(Slots::kUsualSize, total_, to);
  while (!to.empty()) {
    const std::uint64_t turn = staged_ / slots.slot_size();
    const std::size_t offset = staged_ % slots.slot_size();
    if (offset == 0) slots.wait(turn);
    const std::size_t size = std::min(to.size(), slots.slot_size() - offset);
    copy_bytes(slots.data(turn) + offset, from, size);
    if (!continues_piece || waiting_.empty() ||
        static_cast<std::byte*>(waiting_.back().to) + waiting_.back().size != to.data())
      waiting_.push_back({to.data(), slots.data(turn) + offset, 0});
    waiting_.back().size += size;
    staged_ += size;
    if (offset + size == slots.slot_size()) start_copies(slots);
    from += size;
    to = to.subview(size);
  }
}

void Upload::start_copies(Slots& slots) {
  if (waiting_.empty()) return;
  slots.stream((staged_ - 1) / slots.slot_size()).copy(std::exchange(waiting_, {}));
}

void Upload::finish() {
  if (!slots_) return;
  Slots& slots = *slots_;
  start_copies(slots);
  for (std::uint64_t turn = 0; turn < Slots::kCount; ++turn) slots.wait(turn);
}

}  // namespace halyard

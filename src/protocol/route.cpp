#include "protocol/route.hpp"

#include <algorithm>
#include <utility>

#include "memory/measure.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

[[gnu::noinline]] void Delete::operator()(Route* route) const { delete route; }

bool Route::is_needed(std::span<const ConstView> pieces, const Link::Sizes& sizes) {
  return std::ranges::any_of(pieces, [&](const ConstView& piece) {
    return piece.size() >= sizes.least_lent ||
           (piece.kind() == MemoryKind::shared && piece.size() >= sizes.least_mapped);
  });
}

Route::Route(std::span<const ConstView> pieces, bool may_change, const std::vector<Target>* targets,
             Outbox& outbox, const Link::Sizes& sizes, Counters& counters)
    : outbox_{outbox},
      sizes_{sizes},
      counters_{counters},
      may_change_{may_change},
      cursor_{pieces} {
  std::span<const Target> ahead;
  if (targets != nullptr) ahead = *targets;
  for (const ConstView& piece : pieces) plan(piece, ahead, targets == nullptr);
  offset_ = 0;
  needs_confirming_ = legs_.empty();  // Even an empty payload is one chunk.
}

Route::~Route() {
  if (loan_) loan_->arena->revoke_loans();
}

// Where a piece meets a target, the link moves it if it can.
void Route::plan(ConstView piece, std::span<const Target>& targets, bool into_host) {
  const bool lendable =
      is_on_device(piece) ? piece.kind() == MemoryKind::device : sizes_.least_lent != SIZE_MAX;
  while (lendable && !piece.empty() && !targets.empty() &&
         targets.front().offset < offset_ + piece.size()) {
    const Target& target = targets.front();
    const std::uint64_t end = target.offset + target.size;
    if (end <= offset_) {
      targets = targets.subspan(1);
      continue;
    }
    const bool inside = target.offset <= offset_;
    const ConstView part = piece.subview(0, (inside ? end : target.offset) - offset_);
    if (inside && part.size() >= sizes_.least_direct &&
        (!is_on_device(part) || outbox_.can_reach(part))) {
      add(Way::direct, part);
    } else {
      plan_indirectly(part, into_host);
    }
    piece = piece.subview(part.size());
  }
  if (!piece.empty()) plan_indirectly(piece, into_host);
}

void Route::plan_indirectly(ConstView part, bool into_host) {
  if (is_on_device(part)) return add(Way::staged, part);
  if (part.kind() == MemoryKind::shared && part.size() >= sizes_.least_mapped &&
      SharedArena::place_of(part)) {
    return add(Way::mapped, part);
  }
  if (into_host && part.size() >= sizes_.least_lent) return add(Way::lent, part);
  // Small pieces between those of a device share their chunks.
  const bool joins =
      !legs_.empty() && legs_.back().way == Way::staged && part.size() < sizes_.copied_chunk;
  add(joins ? Way::staged : Way::copied, part);
}

void Route::add(Way way, ConstView part) {
  const bool gathers = way == Way::copied || way == Way::staged;
  if (!gathers || legs_.empty() || legs_.back().way != way) legs_.push_back({way, 0});
  legs_.back().size += part.size();
  offset_ += part.size();
  if (way == Way::staged) staged_pieces_.push_back(part);
  lends_ |= way == Way::lent || way == Way::direct;
}

std::size_t Route::send_next(std::uint64_t serial) {
  needs_confirming_ = false;
  if (next_leg_ == legs_.size()) {
    outbox_.send_chunk(serial, offset_, {}, 0);
    return 0;
  }
  const auto [way, left] = legs_[next_leg_];
  std::size_t size = std::min<std::uint64_t>(left, sizes_.copied_chunk);
  switch (way) {
    case Way::copied:
      outbox_.send_chunk(serial, offset_, cursor_, size);
      break;
    case Way::staged:
      downloaded_ =
          (download_ ? *download_ : download_.emplace(std::move(staged_pieces_))).take(size);
      size = downloaded_.size();
      outbox_.send_chunk(serial, offset_, PieceCursor<ConstView>{{&downloaded_, 1}}, size);
      counters_.bytes_staged += size;
      break;
    case Way::lent:
      size = std::min<std::uint64_t>(left, sizes_.most_lent);
      outbox_.lend_chunk(serial, offset_, cursor_.peek().subview(0, size));
      needs_confirming_ = true;
      break;
    case Way::direct:
      size = std::min<std::uint64_t>(left, sizes_.most_direct);
      outbox_.lend_chunk(serial, offset_, cursor_.peek().subview(0, size));
      needs_confirming_ = true;
      counters_.bytes_direct += size;
      break;
    case Way::mapped:
      lend_to_receiver(serial, std::min<std::uint64_t>(left, sizes_.most_mapped));
      return 0;
  }
  advance(size);
  return size;
}

void Route::lend_to_receiver(std::uint64_t serial, std::size_t size) {
  std::optional<SharedArena::Place> place = SharedArena::place_of(cursor_.peek().subview(0, size));
  if (!place) throw system_error{Error::invalid_piece, "a shared buffer was freed during its send"};
  outbox_.send_loan(serial, offset_, place->arena->lend(place->offset, size, may_change_));
  loan_ = {std::move(place->arena), size};
}

ConstView Route::part_of_loan(std::uint64_t offset, std::uint64_t size) {
  if (!loan_ || offset < offset_) return {};
  return cursor_.peek().subview(0, loan_->size).subview(offset - offset_, size);
}

std::size_t Route::end_loan(bool taken) {
  const std::size_t size = std::exchange(loan_, std::nullopt).value_or(LoanOut{}).size;
  if (!taken) {
    legs_[next_leg_].way = Way::copied;
    return 0;
  }
  counters_.bytes_mapped += size;
  advance(size);
  return size;
}

void Route::advance(std::size_t size) {
  cursor_.skip(size);
  offset_ += size;
  legs_[next_leg_].size -= size;
  if (legs_[next_leg_].size == 0) ++next_leg_;
}

}  // namespace halyard::protocol

#include "protocol/borrower.hpp"

#include <utility>

namespace halyard::protocol {

void Borrower::write(PieceCursor<MutableView>& to, Bytes from) {
  to.advance(from.size(), [&](MutableView part) {
    // Only a shared buffer is likely to be in another core's cache.
    if (part.kind() == MemoryKind::shared) {
      hand_over_.copy(part.as_span().data(), from.data(), part.size());
    } else {
      copy_bytes(part.data(), from.data(), part.size());
    }
    from = from.subspan(part.size());
  });
}

std::optional<Borrower::Share> Borrower::split(std::uint64_t serial, const Loan& loan,
                                               MutableView to) {
  if (to.kind() != MemoryKind::shared || to.size() < loan.size) return std::nullopt;
  const std::size_t page = page_size();
  const auto address = reinterpret_cast<std::uintptr_t>(to.data());
  const std::size_t start = round_up(address + (loan.size / 2), page) - address;
  if (start + page > loan.size) return std::nullopt;
  const std::size_t size = (loan.size - start) / page * page;
  const std::optional<SharedArena::Place> place = SharedArena::place_of(to.subview(start, size));
  if (!place) return std::nullopt;
  const Loan pages = place->arena->lend(place->offset, size);
  splits_.emplace(serial,
                  Split{loan, to.as_span().data(), start, size, *place, pages.was_never_valid()});
  has_unread_ = true;
  return Share{start, pages};
}

[[gnu::noinline]] void Borrower::read_unread() {
  has_unread_ = false;
  for (auto& [serial, split] : splits_) read_own_part(split);
}

bool Borrower::read_own_part(Split& split) {
  if (split.intact) return *split.intact;
  return split.intact.emplace(read(split.loan, [&](Bytes lent) {
    const std::size_t tail = split.share_start + split.share_size;
    hand_over_.copy(split.to, lent.data(), split.share_start);
    copy_bytes(split.to + tail, lent.data() + tail, lent.size() - tail);
  }));
}

std::size_t Borrower::join(std::uint64_t serial, bool helped) {
  Split split = std::move(splits_.extract(serial).mapped());
  const auto read_share = [&](Bytes lent) {
    hand_over_.copy(split.to + split.share_start, lent.data() + split.share_start,
                    split.share_size);
  };
  return read_own_part(split) && (helped || read(split.loan, read_share)) ? split.loan.size : 0;
}

void Borrower::drop(std::uint64_t serial, bool sender_may_write) {
  const Split split = std::move(splits_.extract(serial).mapped());
  if (!sender_may_write || split.share_is_void) return;
  split.share.arena->replace_pages(split.share.offset, split.share_size, split.loan.arena.process);
  dropped_[serial] = {split.share.arena, split.share.offset, split.loan.arena.process};
}

void Borrower::forget(std::uint64_t serial) {
  const auto entry = dropped_.extract(serial);
  if (entry.empty()) return;
  if (const auto arena = entry.mapped().arena.lock())
    arena->note_writer_done(entry.mapped().offset, entry.mapped().writer);
}

}  // namespace halyard::protocol

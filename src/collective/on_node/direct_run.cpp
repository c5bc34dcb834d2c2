#include "collective/on_node/direct_run.hpp"

#include <utility>

namespace halyard::collective {
namespace {

// Large, because each system call costs as much as copying about 16 KiB.
constexpr std::size_t kCopiedAtOnce = std::size_t{1} << 20U;
// Small, so that a partial result stays in the nearest cache until the next operand.
constexpr std::size_t kReducedAtOnce = std::size_t{16} << 10U;

}  // namespace

void DirectRun::start(const Call& call, bool is_mapped) {
  call_ = &call;
  lanes_ = Lanes::of(call);
  is_mapped_ = is_mapped;
  done_ = 0;
  parts_read_ = 0;
  proven_processes_.resize(static_cast<std::size_t>(call.size));
}

bool DirectRun::read_some(std::size_t& bytes) {
  const std::size_t left = Lanes::longest_part(*call_) - done_;
  if (call_->reduces()) {
    const std::size_t most = call_->size == 2 ? kBytesPerAdvance : kReducedAtOnce;
    const std::size_t size = std::min(left, most - (most % call_->reducer.element_size()));
    const bool reduced = done_ >= call_->bytes || reduce(std::min(size, call_->bytes - done_));
    bytes += size * static_cast<std::size_t>(call_->size);
    done_ += size;
    return reduced;
  }
  // Each rank starts reading at the next rank, and ends with itself.
  const std::size_t size = std::min(left, kCopiedAtOnce);
  const bool copied = copy_from((call_->rank + ++parts_read_) % call_->size, size);
  bytes += size;
  if (parts_read_ == call_->size) {
    parts_read_ = 0;
    done_ += size;
  }
  return copied;
}

// Calls `work` with the next `size` bytes that `rank`'s input has for this rank.
template <class Work>
bool DirectRun::use_mapped(int rank, std::size_t size, Work work) {
  const std::size_t offset = lanes_.going_to(*call_, call_->rank).offset + done_;
  if (rank == call_->rank) {
    work(call_->input + offset);
    return true;
  }
  const ArenaKey& key = offers_.of(rank).key;
  return offset + size <= key.size &&
         memory_.use(key, [&](std::span<std::byte> input) { work(input.data() + offset); });
}

bool DirectRun::copy_from(int rank, std::size_t size) {
  const ByteRange part = Lanes::coming_from(*call_, rank);
  if (done_ >= part.size) return true;
  size = std::min(size, part.size - done_);
  std::byte* const to = call_->output + part.offset + done_;
  if (!is_mapped_ && rank != call_->rank) {
    const Offer& offer = offers_.of(rank);
    const std::size_t offset = lanes_.going_to(*call_, call_->rank).offset + done_;
    return is_reachable(rank) &&
           transport::PeerMemory::read_by_kernel(offer.process, offer.address + offset, {to, size});
  }
  const Origin origin = rank == call_->rank ? Origin::own_input : Origin::another_rank;
  return use_mapped(rank, size, [&](const std::byte* from) {
    if (from != to) copy_for(*call_, to, from, size, origin, copy_);
  });
}

// Reduces in rank order. Mapping one input may unmap another, so no two are used at once.
bool DirectRun::reduce(std::size_t size) {
  std::byte* const result = call_->output + done_;
  const std::byte* const own = call_->input + lanes_.going_to(*call_, call_->rank).offset + done_;
  const Reducer& reducer = call_->reducer;
  bool intact = call_->rank == 0 || use_mapped(0, size, [&](const std::byte* first) {
                  call_->rank == 1 ? reducer(result, first, own, size)
                                   : void(copy_bytes(result, first, size));
                });
  const std::byte* so_far = call_->rank == 0 ? own : result;
  for (int rank = call_->rank == 1 ? 2 : 1; intact && rank < call_->size; ++rank) {
    intact = use_mapped(rank, size, [&](const std::byte* operand) {
      reducer(result, std::exchange(so_far, result), operand, size);
    });
  }
  return intact;
}

// In a container a pid may name another process, so this first reads the offer back through it.
bool DirectRun::is_reachable(int rank) {
  const Offer& offer = offers_.of(rank);
  std::int32_t& proven = proven_processes_[static_cast<std::size_t>(rank)];
  if (proven == offer.process) return true;
  Offer original;
  if (!transport::PeerMemory::read_by_kernel(offer.process, offer.original,
                                             {&original, sizeof original}) ||
      original.original != offer.original || original.address != offer.address ||
      original.rank != offer.rank) {
    return false;
  }
  proven = offer.process;
  return true;
}

}  // namespace halyard::collective

#include "collective/on_node/direct_run.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "memory/measure.hpp"

namespace halyard::collective {
namespace {

// For shorter parts, the two rounds cost more than the ring's second copy.
constexpr std::size_t kShortestPart = std::size_t{32} << 10U;
// The kernel pins each page, which eats most of the gain.
constexpr std::size_t kShortestPartByKernel = std::size_t{128} << 10U;
constexpr std::size_t kLongestPartInCaches = std::size_t{2} << 20U;
// A system call takes as long as some 16 KiB.
constexpr std::size_t kCopiedAtOnce = std::size_t{1} << 20U;

// A partial result stays in the nearest cache until the next operand.
constexpr std::size_t kReducedAtOnce = std::size_t{16} << 10U;

// Into the ring, a part with several readers is copied only once. And two ranks keep the ring in
// their caches, which beats the kernel's way with parts that are not, and on AMD's cores with all.
bool suits_kernel(const Call& call) {
  const std::size_t part = Lanes::longest_part(call);
  if (call.reduces() || part < kShortestPartByKernel) return false;
  if (call.size == 2) return part <= kLongestPartInCaches && !has_core_groups();
  return call.pattern == Pattern::alltoall;
}

bool read_by_kernel(pid_t process, const void* from, MutableView to) {
  const iovec here{to.data(), to.size()};
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read
  const iovec there{const_cast<void*>(from), to.size()};
  return std::cmp_equal(::process_vm_readv(process, &here, 1, &there, 1, 0), to.size());
}

}  // namespace

bool DirectRun::suits(const Call& call) {
  const bool all_read_all =
      call.pattern == Pattern::allgather || call.pattern == Pattern::alltoall ||
      call.pattern == Pattern::allreduce || call.pattern == Pattern::reduce_scatter;
  return all_read_all && !call.uneven && Lanes::longest_part(call) >= kShortestPart;
}

void DirectRun::start(const Call& call, const Seal& seal) {
  call_ = &call;
  seal_ = &seal;
  lanes_ = Lanes::of(call);
  phase_ = Phase::offering;
  has_published_ = has_all_ = false;
  done_ = 0;
  ranks_heard_ = parts_read_ = 0;
  offers_.resize(static_cast<std::size_t>(call.size));
  proven_processes_.resize(offers_.size());
  own_ = own_offer();
}

DirectRun::Offer DirectRun::own_offer() const {
  const Call& call = *call_;
  const std::size_t size = lanes_.personal ? call.inputs.total() : call.bytes;
  const bool is_overwritten =
      call.pattern != Pattern::allgather && overlap({call.input, size}, {call.output, call.bytes});
  if (call.device != nullptr || is_overwritten) return {};
  if (const auto place = SharedArena::place_of({call.input, size})) {
    const Loan loan = place->arena->lend(place->offset, size);
    return {loan, call.input, &own_, loan.arena.process, call.rank};
  }
  return suits_kernel(call) ? Offer{{}, call.input, &own_, ::getpid(), call.rank} : Offer{};
}

// One step of the ring, in which all publish a record and `take` gets each rank's.
template <class Record, class Take>
Advance DirectRun::exchange(const Record& own, Take take) {
  static_assert(sizeof own <= sizeof(Ring::Cell::payload));
  Advance result = Advance::waiting;
  if (!has_published_) {
    awaited_ = ring_.blocker(sizeof own, true);
    if (awaited_ != kNobody) return result;
    std::memcpy(ring_.open(sizeof own), &own, sizeof own);
    ring_.publish(*seal_, 0);
    has_published_ = true;
    result = Advance::moved;
  }
  for (; ranks_heard_ < call_->size; ++ranks_heard_) {
    const Ring::Cell* cell = ring_.cell_of(ranks_heard_);
    if (cell == nullptr) {
      awaited_ = ranks_heard_;
      return result;
    }
    if (cell->seal != *seal_) [[unlikely]] {
      discord_ = {.rank = ranks_heard_, .seal = cell->seal};
      return Advance::discord;
    }
    Record theirs{};
    std::memcpy(&theirs, cell->payload.data(), sizeof theirs);
    take(ranks_heard_, theirs);
  }
  ring_.finish();
  has_published_ = false;
  ranks_heard_ = 0;
  awaited_ = kNobody;
  return Advance::done;
}

Advance DirectRun::advance(std::size_t& bytes) {
  const Advance at_least = phase_ == Phase::reporting ? Advance::waiting : Advance::moved;
  if (phase_ == Phase::offering) {
    const Advance result = exchange(own_, [&](int rank, const Offer& offer) {
      offers_[static_cast<std::size_t>(rank)] = offer;
    });
    if (result != Advance::done || !choose_way()) return result;
    phase_ = Phase::reading;
    has_all_ = true;
  }
  while (phase_ == Phase::reading) {
    if (!has_all_ || done_ == Lanes::longest_part(*call_)) {
      has_all_ = has_all_ && !ring_.has_any_withdrawn();
      phase_ = Phase::reporting;
    } else if (bytes >= kBytesPerAdvance) {
      return Advance::moved;
    } else {
      has_all_ = read_some(bytes);
    }
  }
  const Advance result =
      exchange(has_all_, [&](int /*rank*/, bool got_all) { has_all_ &= got_all; });
  if (result == Advance::done && !has_all_ && !is_mapped_) kernel_has_refused_ = true;
  return result == Advance::waiting ? at_least : result;
}

bool DirectRun::choose_way() {
  is_mapped_ =
      std::ranges::all_of(offers_, [](const Offer& offer) { return offer.loan.size != 0; });
  return is_mapped_ || (suits_kernel(*call_) && !kernel_has_refused_ &&
                        std::ranges::all_of(
                            offers_, [](const Offer& offer) { return offer.address != nullptr; }));
}

bool DirectRun::read_some(std::size_t& bytes) {
  const std::size_t left = Lanes::longest_part(*call_) - done_;
  if (call_->reduces()) {
    const std::size_t most = call_->size == 2 ? kBytesPerAdvance : kReducedAtOnce;
    const std::size_t size = std::min(left, most - (most % call_->reducer.element_size()));
    const bool reduced = done_ >= call_->bytes || reduce(std::min(size, call_->bytes - done_));
    bytes += size * offers_.size();
    done_ += size;
    return reduced;
  }
  // Each rank starts with another, and ends with itself.
  const std::size_t size = std::min(left, kCopiedAtOnce);
  const bool copied = copy_from((call_->rank + ++parts_read_) % call_->size, size);
  bytes += size;
  if (parts_read_ == call_->size) {
    parts_read_ = 0;
    done_ += size;
  }
  return copied;
}

// Shows `work` the next bytes of what the rank has for this one.
template <class Work>
bool DirectRun::use_mapped(int rank, std::size_t size, Work work) {
  const std::size_t offset = lanes_.going_to(*call_, call_->rank).offset + done_;
  if (rank == call_->rank) {
    work(call_->input + offset);
    return true;
  }
  const Loan& loan = offers_[static_cast<std::size_t>(rank)].loan;
  return offset + size <= loan.size &&
         arenas_.use(loan, [&](std::span<std::byte> input) { work(input.data() + offset); });
}

bool DirectRun::copy_from(int rank, std::size_t size) {
  const Extent part = Lanes::coming_from(*call_, rank);
  if (done_ >= part.size) return true;
  size = std::min(size, part.size - done_);
  std::byte* const to = call_->output + part.offset + done_;
  if (!is_mapped_ && rank != call_->rank) {
    const Offer& offer = offers_[static_cast<std::size_t>(rank)];
    const std::size_t offset = lanes_.going_to(*call_, call_->rank).offset + done_;
    return is_reachable(offer) && read_by_kernel(offer.process, offer.address + offset, {to, size});
  }
  const Origin origin = rank == call_->rank ? Origin::own_input : Origin::another_rank;
  return use_mapped(rank, size, [&](const std::byte* from) {
    if (from != to) copy_for(*call_, to, from, size, origin);
  });
}

// In the order of the ranks. Mapping one input may unmap another, so no two are used at once.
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

// In a container, a process number can be another's. So it is first tried on the offer's original.
bool DirectRun::is_reachable(const Offer& offer) {
  std::int32_t& proven = proven_processes_[static_cast<std::size_t>(offer.rank)];
  if (proven == offer.process) return true;
  Offer original;
  if (!read_by_kernel(offer.process, offer.original, {&original, sizeof original}) ||
      original.original != offer.original || original.address != offer.address ||
      original.rank != offer.rank) {
    return false;
  }
  proven = offer.process;
  return true;
}

}  // namespace halyard::collective

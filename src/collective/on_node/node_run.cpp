#include "collective/on_node/node_run.hpp"

#include <cstring>
#include <utility>

#include "collective/on_device/device_buffers.hpp"

namespace halyard::collective {
namespace {

// A part is cut into a few pieces even if it fits one step, so that its two copies overlap.
constexpr std::size_t kFewestPieces = 4;
constexpr std::size_t kSmallestPiece = Lanes::kMostInOneStep;

constexpr std::size_t kLongestHead = 4096;
constexpr std::size_t kLine = 64;

}  // namespace

void NodeRun::start(const Call& call, const Seal& seal) {
  call_ = &call;
  seal_ = &seal;
  written_ = read_ = 0;
  ranks_seen_ = 0;
  lanes_ = Lanes::of(call);
  goes_directly_ = DirectRun::suits(call);
  if (goes_directly_) direct_.start(call, seal);
  choose_pieces();
  find_own_part();
}

bool NodeRun::release_memory() {
  direct_.unmap();
  partial_ = std::vector<std::byte>{};
  return ring_.release_bulk();
}

void NodeRun::choose_pieces() {
  head_ = 0;
  if (call_->uneven) return choose_head();
  const std::size_t length = Lanes::longest_part(*call_);
  if (length * lanes_.count > Lanes::kMostInOneStep) {
    steps_ = divide(length);
    return;
  }
  piece_ = length;
  lane_size_ = Lanes::size_in_one_step(length);
  steps_ = 1;
}

void NodeRun::choose_head() {
  const Call& call = *call_;
  lane_size_ = std::min(kLongestHead + kLine, ring_.capacity() / lanes_.count) / kLine * kLine;
  piece_ = whole_elements(lane_size_ - kLine);
  steps_ = 1;
  longest_ = call.bytes;
  for (int rank = 0; lanes_.personal && lanes_.publishes && rank < call.size; ++rank) {
    longest_ = std::max<std::uint64_t>(longest_, going_to(rank).size);
  }
}

// Returns the number of steps.
std::uint64_t NodeRun::divide(std::uint64_t length) {
  const std::size_t wanted = std::max<std::uint64_t>(kSmallestPiece, length / kFewestPieces);
  lane_size_ = std::min(round_up(wanted, kLine), ring_.capacity() / lanes_.count) / kLine * kLine;
  piece_ = whole_elements(lane_size_);
  return (length + piece_ - 1) / piece_;
}

std::size_t NodeRun::whole_elements(std::size_t bytes) const {
  return bytes - (bytes % call_->reducer.element_size());
}

Extent NodeRun::piece_of(Extent part, std::uint64_t step) const {
  const std::size_t done =
      std::min<std::uint64_t>(part.size, head_ + ((step - (head_ != 0 ? 1 : 0)) * piece_));
  return {part.offset + done, std::min(piece_, part.size - done)};
}

const std::byte* NodeRun::lane_from(int rank) const {
  return ring_.payload_of(rank) + (lanes_.index(rank, call_->rank) * lane_size_) +
         (is_head(read_) ? kSizeField : 0);
}

Advance NodeRun::advance(std::size_t& bytes) {
  if (!goes_directly_) return advance_in_pieces(bytes);
  const Advance direct = direct_.advance(bytes);
  awaited_ = direct_.awaited();
  if (direct == Advance::discord) discord_ = direct_.discord();
  if (direct != Advance::done || !direct_.has_declined()) return direct;
  goes_directly_ = false;
  const Advance result = advance_in_pieces(bytes);
  return result == Advance::waiting ? Advance::moved : result;
}

Advance NodeRun::advance_in_pieces(std::size_t& bytes) {
  for (Advance result = Advance::waiting;; result = Advance::moved) {
    if (call_->device != nullptr) [[unlikely]] {
      awaited_ = kNobody;
      if (!call_->device->is_idle()) return result;
      if (has_done_all()) return Advance::done;
    }
    const bool wrote = written_ < steps_ && try_write();
    const Advance read = read_ < written_ ? try_read() : Advance::waiting;
    if (read == Advance::discord) return read;
    if (!wrote && read == Advance::waiting) {
      // No other rank waits for this, so it fills the gaps.
      if (own_.size == 0) return result;
      copy_some_of_own_part();
    }
    bytes += step_size();
    if (has_done_all() && call_->device == nullptr) return Advance::done;
    awaited_ = kNobody;
    if (bytes >= kBytesPerAdvance) return Advance::moved;
  }
}

bool NodeRun::try_write() {
  const bool publishes = lanes_.publishes || is_head(written_);
  awaited_ = ring_.blocker(step_size(), publishes);
  if (awaited_ != kNobody) return false;
  std::byte* payload = ring_.open(step_size());
  if (lanes_.publishes) publish(payload);
  if (publishes) ring_.publish(*seal_, longest_);
  if (own_.size != 0 && lanes_.publishes && !lanes_.personal)
    copy_some_of_own_part();  // It has just been read.
  ++written_;
  return true;
}

void NodeRun::publish(std::byte* payload) {
  const auto fill_lane = [&](Extent part) {
    std::byte* lane = std::exchange(payload, payload + lane_size_);
    if (is_head(written_)) {
      const std::uint64_t size = part.size;
      std::memcpy(std::exchange(lane, lane + kSizeField), &size, sizeof size);
    }
    const Extent piece = piece_of(part, written_);
    if (call_->device != nullptr) return deliver(lane, call_->input + piece.offset, piece.size);
    hand_over_.copy(lane, call_->input + piece.offset, piece.size);
  };
  if (!lanes_.personal) return fill_lane({0, call_->bytes});
  for (int rank = 0; rank < call_->size; ++rank) {
    if (rank != call_->rank) fill_lane(going_to(rank));
  }
}

void NodeRun::deliver(std::byte* to, const std::byte* from, std::size_t size, Origin origin) const {
  if (call_->device != nullptr) return call_->device->copy(to, from, size);
  copy_for(*call_, to, from, size, origin);
}

void NodeRun::find_own_part() {
  const int rank = call_->rank;
  own_ = {};
  if (call_->reduces() || !lanes_.is_source(rank)) return;
  const Extent from = going_to(rank);
  own_ = {call_->output + coming_from(rank).offset, call_->input + from.offset, from.size};
  if (own_.to == own_.from) own_.size = 0;
}

void NodeRun::copy_some_of_own_part() {
  const std::size_t size = std::min(own_.size, piece_);
  deliver(own_.to, own_.from, size, Origin::own_input);
  own_ = {own_.to + size, own_.from + size, own_.size - size};
}

Advance NodeRun::try_read() {
  const bool hears_all = is_head(read_);
  const int end = hears_all ? call_->size : lanes_.end_of_sources;
  for (ranks_seen_ = std::max(ranks_seen_, hears_all ? 0 : lanes_.first_source); ranks_seen_ < end;
       ++ranks_seen_) {
    if (ranks_seen_ == call_->rank) continue;
    const Ring::Cell* cell = ring_.cell_of(ranks_seen_);
    if (cell == nullptr) {
      awaited_ = ranks_seen_;
      return Advance::waiting;
    }
    if (!agrees_with(ranks_seen_, *cell)) return Advance::discord;
  }
  if (call_->reduces()) {
    reduce_pieces();
  } else {
    copy_pieces();
  }
  ring_.finish();
  if (hears_all && longest_ > piece_) {
    head_ = piece_;
    steps_ += divide(longest_ - head_);
  }
  ranks_seen_ = 0;
  ++read_;
  return Advance::moved;
}

bool NodeRun::agrees_with(int rank, const Ring::Cell& cell) {
  if (std::memcmp(&cell.seal, seal_, sizeof(Seal)) != 0) [[unlikely]] {
    discord_ = {.rank = rank, .seal = cell.seal};
    return false;
  }
  if (!is_head(read_)) return true;
  longest_ = std::max(longest_, cell.longest);
  if (!lanes_.is_source(rank)) return true;
  std::uint64_t sent = 0;
  std::memcpy(&sent, lane_from(rank) - kSizeField, sizeof sent);
  if (sent == coming_from(rank).size) return true;
  discord_ = {.rank = rank,
              .seal = cell.seal,
              .bytes_sent = sent,
              .bytes_expected = coming_from(rank).size};
  return false;
}

void NodeRun::copy_pieces() const {
  if (call_->pattern == Pattern::barrier) return;
  for (int rank = lanes_.first_source; rank < lanes_.end_of_sources; ++rank) {
    if (rank == call_->rank) continue;
    const Extent piece = piece_of(coming_from(rank), read_);
    deliver(call_->output + piece.offset, lane_from(rank), piece.size);
  }
  if (call_->pattern == Pattern::permute && call_->source == kNobody) {
    const Extent piece = piece_of(coming_from(0), read_);
    zero(*call_, call_->output + piece.offset, piece.size);
  }
}

// In the order of the ranks, so that every rank gets the same bits.
void NodeRun::reduce_pieces() {
  const Extent piece = piece_of(coming_from(0), read_);
  if (lanes_.end_of_sources == 0 || piece.size == 0) return;
  const int own_rank = call_->rank;
  std::byte* const result = call_->output + piece.offset;
  const std::byte* const own = call_->input + piece_of(going_to(own_rank), read_).offset;
  const auto operand = [&](int rank) { return rank == own_rank ? own : lane_from(rank); };

  // In place, the result must not be written before this rank's operand has been read.
  const bool spares_own = own == result && own_rank > 1 && own_rank < lanes_.end_of_sources;
  if (spares_own && partial_.size() < piece.size) partial_.resize(piece.size);
  const std::byte* so_far = operand(0);
  for (int rank = 1; rank < lanes_.end_of_sources; ++rank) {
    std::byte* to = spares_own && rank < own_rank ? partial_.data() : result;
    reduce(*call_, to, std::exchange(so_far, to), operand(rank), piece.size);
  }
  if (so_far != result) deliver(result, so_far, piece.size);
}

}  // namespace halyard::collective

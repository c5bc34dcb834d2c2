#include "collective/on_node/node_run.hpp"

#include <cstring>
#include <utility>

namespace halyard::collective {
namespace {

constexpr std::size_t kSmallestPiece = Lanes::kMostInOneStep;
constexpr std::size_t kLongestHead = 4096;
constexpr std::size_t kLine = 64;

// A part is cut into a few pieces even if it fits one step, so that its two copies overlap. That
// gains nothing where every rank both writes and reads.
std::size_t fewest_pieces(Pattern pattern) { return is_all_to_all(pattern) ? 1 : 4; }

}  // namespace

void NodeRun::start(const Stage& stage, const CollectiveHeader& header) {
  call_ = stage.call;
  header_ = &header;
  lanes_ = Lanes::of(*call_);
  start_pieces();
  if (offers_.start(stage)) phase_ = Phase::offering;
}

bool NodeRun::release_memory() {
  direct_.unmap();
  scratch_ = std::vector<std::byte>{};
  return ring_.release_bulk();
}

void NodeRun::start_pieces() {
  phase_ = Phase::pieces;
  written_ = read_ = head_ = 0;
  ranks_heard_ = 0;
  own_ = OwnPart::of(*call_, lanes_);
  steps_ = 1;
  if (call_->uneven) return choose_head();
  piece_ = Lanes::longest_part(*call_);
  lane_size_ = Lanes::size_in_one_step(piece_);
  if (piece_ * lanes_.count > Lanes::kMostInOneStep) steps_ = divide(piece_);
}

void NodeRun::choose_head() {
  const Call& call = *call_;
  lane_size_ = std::min(kLongestHead + kLine, ring_.capacity() / lanes_.count) / kLine * kLine;
  piece_ = whole_elements(lane_size_ - kLine);
  longest_ = call.bytes;
  for (int rank = 0; lanes_.personal && lanes_.publishes && rank < call.size; ++rank)
    longest_ = std::max<std::uint64_t>(longest_, lanes_.going_to(call, rank).size);
}

// Chooses the piece size for parts of `length` bytes, and returns the number of steps.
std::uint64_t NodeRun::divide(std::uint64_t length) {
  const std::size_t wanted =
      std::max<std::uint64_t>(kSmallestPiece, length / fewest_pieces(call_->pattern));
  lane_size_ = std::min(round_up(wanted, kLine), ring_.capacity() / lanes_.count) / kLine * kLine;
  piece_ = whole_elements(lane_size_);
  return (length + piece_ - 1) / piece_;
}

std::size_t NodeRun::whole_elements(std::size_t bytes) const {
  return bytes - (bytes % call_->reducer.element_size());
}

NodeRun::PieceStep NodeRun::step_at(std::uint64_t step) const {
  const std::uint64_t start = head_ + ((step - (head_ != 0 ? 1 : 0)) * piece_);
  return {ring_, *call_, lanes_, lane_size_, start, piece_, is_head(step)};
}

Advance NodeRun::advance(std::size_t& bytes) {
  for (bool has_moved = false;; has_moved = true) {
    const Phase before = phase_;
    const Advance result = advance_phase(bytes);
    if (result == Advance::done) offers_.note_end();
    if (phase_ == before) return has_moved && result == Advance::waiting ? Advance::moved : result;
  }
}

Advance NodeRun::advance_phase(std::size_t& bytes) {
  awaited_ = kNobody;
  if (phase_ == Phase::pieces) return advance_in_pieces(bytes);
  if (phase_ == Phase::offering) return exchange_offers();
  return phase_ == Phase::direct ? advance_directly(bytes) : exchange_reports();
}

// If the offers choose the ring, the step stays open and its data is read as usual.
Advance NodeRun::exchange_offers() {
  const bool has_written = written_ == 0 && try_write();
  if (written_ == 0) return Advance::waiting;

  const Advance heard =
      offers_.needs_all() ? hear(0, call_->size) : hear(call_->root, call_->root + 1);
  if (heard != Advance::done)
    return has_written && heard == Advance::waiting ? Advance::moved : heard;

  using Way = Offers::Way;
  const Way way = offers_.choose(ring_);
  ranks_heard_ = 0;
  if (way != Way::ring) ring_.finish();
  if (way == Way::messages) return Advance::by_messages;
  if (way == Way::ring_anew) start_pieces();
  phase_ = way == Way::ring || way == Way::ring_anew ? Phase::pieces : Phase::direct;
  if (phase_ == Phase::direct) direct_.start(*call_, way == Way::mapped);
  return Advance::moved;
}

Advance NodeRun::advance_directly(std::size_t& bytes) {
  for (has_read_all_ = true; has_read_all_ && !direct_.is_done();) {
    if (bytes >= kBytesPerAdvance) return Advance::moved;
    has_read_all_ = direct_.read_some(bytes);
  }
  has_read_all_ = has_read_all_ && !ring_.has_any_withdrawn();
  phase_ = Phase::reporting;
  written_ = 0;
  return Advance::moved;
}

Advance NodeRun::exchange_reports() {
  const bool writes = written_ == 0;
  if (writes) {
    awaited_ = ring_.blocker(1, true);
    if (awaited_ != kNobody) return Advance::waiting;
    *ring_.open(1) = static_cast<std::byte>(has_read_all_);
    ring_.publish(*header_, 0);
    written_ = 1;
  }
  const Advance heard = hear(0, call_->size);
  if (heard != Advance::done) return writes && heard == Advance::waiting ? Advance::moved : heard;
  for (int rank = 0; rank < call_->size; ++rank)
    has_read_all_ &= *ring_.payload_of(rank) != std::byte{};
  ring_.finish();
  if (has_read_all_) return Advance::done;
  if (!direct_.is_mapped()) offers_.note_kernel_refusal();
  start_pieces();
  return Advance::moved;
}

Advance NodeRun::advance_in_pieces(std::size_t& bytes) {
  for (Advance result = Advance::waiting;; result = Advance::moved) {
    if (call_->device != nullptr) [[unlikely]] {
      if (!call_->device->is_idle()) return result;
      if (has_done_all()) return Advance::done;
    }
    const bool wrote = written_ < steps_ && try_write();
    const Advance read = read_ < written_ ? try_read() : Advance::waiting;
    if (read == Advance::mismatch) return read;
    if (!wrote && read == Advance::waiting) {
      // No other rank waits for the copy of this rank's own part, so it is done while idle.
      if (own_.size == 0) return result;
      copy_some_of_own_part();
    }
    bytes += lanes_.count * lane_size_;
    if (has_done_all() && call_->device == nullptr) return Advance::done;
    awaited_ = kNobody;
    if (bytes >= kBytesPerAdvance) return Advance::moved;
  }
}

bool NodeRun::try_write() {
  const PieceStep step = step_at(written_);
  const bool offers = phase_ == Phase::offering;
  const bool has_data = lanes_.publishes && !(offers && offers_.own().has(Offer::kWithholdsData));
  const bool publishes = lanes_.publishes || step.has_sizes || (offers && offers_.needs_all());
  awaited_ = ring_.blocker(step.size(), publishes);
  if (awaited_ != kNobody) return false;
  std::byte* payload = ring_.open(step.size());
  if (has_data) step.fill(payload);
  if (offers && publishes) std::memcpy(ring_.own_cell_payload(), &offers_.own(), sizeof(Offer));
  if (publishes) ring_.publish(*header_, longest_);
  if (own_.size != 0 && has_data && !offers && !lanes_.personal)
    copy_some_of_own_part();  // It is in the cache now.
  ++written_;
  return true;
}

void NodeRun::copy_some_of_own_part() {
  const std::size_t size = std::min(own_.size, piece_);
  step_at(read_).deliver(own_.to, own_.from, size, Origin::own_input);
  own_ = {own_.to + size, own_.from + size, own_.size - size};
}

// Returns `done` once the ranks in [first, end) have published the oldest open step.
Advance NodeRun::hear(int first, int end) {
  ranks_heard_ = std::max(ranks_heard_, first);
  const Advance heard = step_at(read_).hear(ranks_heard_, end, *header_);
  if (heard == Advance::waiting) awaited_ = ranks_heard_;
  if (heard == Advance::mismatch)
    mismatch_ = {.rank = ranks_heard_, .header = ring_.cell_of(ranks_heard_)->header};
  return heard;
}

Advance NodeRun::try_read() {
  const PieceStep step = step_at(read_);
  const Advance heard =
      step.has_sizes ? hear(0, call_->size) : hear(lanes_.first_source, lanes_.end_of_sources);
  if (heard != Advance::done) return heard;
  if (step.has_sizes && !read_head(step)) return Advance::mismatch;
  step.consume([this](std::size_t size) {
    if (scratch_.size() < size) scratch_.resize(size);
    return scratch_.data();
  });
  if (step.has_sizes && longest_ > piece_) {
    head_ = piece_;
    steps_ += divide(longest_ - head_);
  }
  ranks_heard_ = 0;
  ++read_;
  return Advance::moved;
}

// Reads the sizes in an uneven call's first step. False if one is not what this rank expects.
bool NodeRun::read_head(const PieceStep& step) {
  for (int rank = 0; rank < call_->size; ++rank) {
    if (rank == call_->rank) continue;
    longest_ = std::max(longest_, ring_.cell_of(rank)->longest);
    if (!lanes_.is_source(rank)) continue;
    const std::uint64_t expected = Lanes::coming_from(*call_, rank).size;
    if (step.size_of_part_from(rank) == expected) continue;
    mismatch_ = {.rank = rank,
                 .header = *header_,
                 .bytes_sent = step.size_of_part_from(rank),
                 .bytes_expected = expected};
    return false;
  }
  return true;
}

}  // namespace halyard::collective

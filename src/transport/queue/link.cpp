#include "transport/queue/link.hpp"

#include <utility>

#include "memory/cuda/driver.hpp"
#include "protocol/frame.hpp"
#include "transport/copy_choice.hpp"

namespace halyard::queues {
namespace {

constexpr std::size_t kKibibyte = 1024;
// One poll reads about this much, so that other peers and the caller's loop get their turn.
constexpr std::size_t kMostReadAtOnce = 64 * kKibibyte;
constexpr unsigned kMostRecordsAtOnce = 64;
// The reader publishes its position this often in a lap. Each time costs the writer a cache miss.
constexpr std::size_t kReportsPerLap = 8;

// Larger records take long enough that a reader cannot get in their writer's way; see `Slip`.
constexpr std::size_t kSmallRecord = 4 * kKibibyte;

protocol::Link::Sizes sizes_for(std::size_t capacity, const Settings& settings) {
  const std::size_t chunk = std::min(32 * kKibibyte, capacity / 4 / kKibibyte * kKibibyte);
  return {.eager_threshold = settings.eager_threshold.value_or(16 * kKibibyte),
          .copied_chunk = chunk,
          .least_zero_copy = SIZE_MAX,
          // Batches hold what is sent while the queue is full.
          .largest_batched = 256,
          .batch_messages = 20,
          .batch_bytes = 2 * kKibibyte,
          .least_mapped = 16 * kKibibyte,
          .most_mapped = 1024 * kKibibyte,
          .least_split = 64 * kKibibyte,
          .largest_inline = chunk + protocol::kChunkHeadSize,
          .least_pushed = 16 * kKibibyte,
          .most_pushed = settings.eager_threshold ? 0 : 256 * kKibibyte,
          .least_by_kernel = transport::CopyChoices::kSmallest};
}

}  // namespace

Link::Link(std::shared_ptr<LinkSet> set, int rank, std::shared_ptr<ExitWatch> exit,
           const Settings& settings)
    : reader_{set->layout().buffer(rank, set->own_rank())},
      writer_{set->layout().buffer(set->own_rank(), rank),
              set->layout().control(rank, set->own_rank()).consumed},
      own_{set->layout().control(set->own_rank(), rank)},
      peers_{set->layout().control(rank, set->own_rank())},
      largest_record_{(set->layout().capacity() / 3) - kLine},
      loop_{set->loop()},
      set_{std::move(set)},
      rank_{rank},
      exit_{std::move(exit)},
      on_exit_{[this] {
        read_control();
        fail("its process has ended");
      }} {
  transport_ = Transport::shared_memory;
  carries_lifeline_ = true;
  lanes_ = "queue";
  reporter_ = "its queue";
  device_obstacle_ = "a rank has no GPU";
  sizes_ = sizes_for(set_->layout().capacity(), settings);
  sizes_.follows_copy_choice = set_->own_rank() > rank;
}

Link::~Link() {
  if (reads_) set_->remove(*this);
}

void Link::reach_devices(Bypass::MakePort make_port, std::string obstacle) {
  device_obstacle_.clear();
  if (!obstacle.empty()) return share_obstacle(std::move(obstacle));
  make_port_ = std::move(make_port);
  sizes_.least_direct = 16 * kKibibyte;
  sizes_.most_direct = 256 * kKibibyte * kKibibyte;
}

// Unless `obstacle` is empty, both ranks stage device memory from now on, and can say why.
void Link::share_obstacle(std::string obstacle) {
  if (obstacle.empty()) return;
  device_obstacle_ = std::move(obstacle);
  if (bypass_ != nullptr) bypass_->drop_port(loop_);
  if (!is_writable()) return;
  own_end().obstacle.publish(device_obstacle_);
  own_.has_device_obstacle = true;
  set_->mark(rank_);
}

void Link::expect_device_payload() {
  if (may_bypass()) share_obstacle(bypass_->listen(own_end()));
}

bool Link::can_reach(ConstView on_device, Use use) {
  if (may_bypass()) share_obstacle(bypass_->open(own_end(), peers_end()));
  return may_bypass() && device_link() != nullptr && device_link()->can_reach(on_device, use);
}

bool Link::has_staged() {
  if (device_link() == nullptr || !device_link()->has_staged()) return false;
  device_obstacle_ = device_link()->device_obstacle();
  return true;
}

bool Link::may_find_device_obstacle() const {
  if (device_link() != nullptr) return device_link()->may_find_device_obstacle();
  const auto is_expected_by = [this](int rank) {
    return set_->layout().inbox(rank).expects_cuda_ipc.load();
  };
  return set_ == nullptr || !is_expected_by(rank_) || !is_expected_by(set_->own_rank()) ||
         !cuda::are_all_devices_peers();
}

void Link::attach(Owner& owner, protocol::FrameSink& sink, std::uint64_t token) {
  if (make_port_)
    bypass_ = std::make_unique<Bypass>(
        std::exchange(make_port_, nullptr), [this] { return reads_ ? read(false) : 0; }, owner,
        sink, token);
  owner_ = &owner;
  sink_ = &sink;
  if (exit_ != nullptr) exit_->add(on_exit_);
  reads_ = true;
  set_->add(*this);
  own_.has_opened = true;
  set_->mark(rank_);
  read_control();  // The peer may have left.
}

void Link::mark_if_asked() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const std::uint64_t requests = peers_.requests_for_mark.load(std::memory_order_relaxed);
  if (requests == requests_answered_) [[likely]]
    return;
  requests_answered_ = requests;
  set_->mark(rank_);
}

bool Link::try_send(Bytes frame) {
  std::byte* const place = reserve(frame.size());
  if (place != frame.data()) [[unlikely]] {
    if (place == nullptr) return false;
    copy_bytes(place, frame.data(), frame.size());
  }
  writer_.commit(RecordKind::frame, frame.size());
  loop_.note_send();
  mark_if_asked();
  return true;
}

bool Link::has_room_for(std::size_t frames, std::size_t bytes) {
  constexpr std::size_t overhead = 2 * kLine;
  return is_writable() &&
         writer_.has_room(bytes + (frames * overhead), sizes_.largest_inline + overhead);
}

bool Link::send(protocol::OutgoingFrame& frame) {
  frame_ = &frame;
  loop_.note_send();
  write();
  if (frame_ != nullptr && reads_) set_->heat(*this);
  return frame_ == nullptr;
}

void Link::write() {
  while (frame_ != nullptr) {
    const std::size_t left = frame_->size() - written_;
    const std::size_t size = std::min(left, largest_record_);
    std::byte* const place = reserve(size);
    if (place == nullptr) return;
    frame_->copy_out(written_, {place, size});
    if (size < left) {
      writer_.commit(RecordKind::part, size);
      written_ += size;
    } else {
      writer_.commit(written_ == 0 ? RecordKind::frame : RecordKind::last_part, size);
      written_ = 0;
      frame_ = nullptr;
    }
    mark_if_asked();
  }
}

// The lifeline lies beside the queue, so that a full queue does not hold it up.
bool Link::send_on_lifeline(Bytes bytes) {
  if (!is_writable() || bytes.size() > own_.lifeline.size() - lifeline_written_) return false;
  std::ranges::copy(bytes, own_.lifeline.begin() + lifeline_written_);
  lifeline_written_ += bytes.size();
  own_.lifeline_size = static_cast<std::uint8_t>(lifeline_written_);
  set_->mark(rank_);
  return true;
}

unsigned Link::poll() {
  if (!reads_) return 0;
  return make_progress(false) + (device_link() == nullptr ? 0 : device_link()->poll());
}

[[gnu::noinline, gnu::flatten]] unsigned Link::read_and_write(bool is_brief) {
  unsigned events = read(is_brief);
  if (frame_ != nullptr) [[unlikely]] {
    const std::uint64_t before = writer_.position();
    write();
    events += writer_.position() != before ? 1 : 0;
    if (frame_ == nullptr) sink_->on_link_ready();
  }
  if (events != 0)
    activity_ == Activity::cold ? set_->heat(*this) : void(activity_ = Activity::active);
  return events;
}

unsigned Link::read(bool is_brief) try {
  const unsigned waits_ended = loop_.waits_ended();
  const std::uint64_t start = reader_.position();
  pause_at_ = start + kMostReadAtOnce;
  unsigned count = 0;
  while (reader_.has_record()) {
    const auto [kind, bytes] = reader_.take();
    if (kind == RecordKind::frame) [[likely]] {
      sink_->on_frame(bytes);
    } else if (!take_part(kind, bytes)) {
      is_violated_ = true;
      stop_reading("a record is impossible");
    }
    if (reader_.position() >= next_report_) [[unlikely]] {
      next_report_ = reader_.position() + (set_->layout().capacity() / kReportsPerLap);
      own_.consumed.store(reader_.position(), std::memory_order_release);
      mark_if_asked();
    }
    // A brief poll stops when a wait ends, so that the waiter can start its next receive before the
    // next message would have to be stored.
    if (++count == kMostRecordsAtOnce || (is_brief && loop_.waits_ended() != waits_ended) ||
        reader_.position() >= pause_at_)
      break;
  }
  if (reader_.position() - start < count * kSmallRecord) slip_.on_arrivals(count, loop_.sends());
  loop_.note_events(count, reader_.position() - start);
  return count;
} catch (const std::exception& error) {
  stop_reading(error.what());
  return 1;
}

// False for an impossible record.
[[gnu::noinline]] bool Link::take_part(RecordKind kind, Bytes bytes) {
  if (kind == RecordKind::wrap) return true;
  if ((kind != RecordKind::part && kind != RecordKind::last_part) ||
      parts_.size() + bytes.size() > transport::kLargestFrame)
    return false;
  parts_.insert(parts_.end(), bytes.begin(), bytes.end());
  if (kind == RecordKind::last_part) sink_->on_frame(std::exchange(parts_, {}));
  return true;
}

void Link::read_control() {
  const bool opens_no_more = set_->layout().inbox(rank_).has_closed;
  const bool has_closed = peers_.has_closed || (opens_no_more && !peers_.has_opened);
  const std::size_t size = std::min<std::size_t>(peers_.lifeline_size, peers_.lifeline.size());
  if (size > lifeline_read_) {
    owner_->on_lifeline_bytes(Bytes{peers_.lifeline}.first(size).subspan(lifeline_read_));
    lifeline_read_ = size;
  }
  if (peers_.has_device_obstacle && may_bypass()) {
    device_obstacle_ = "the other rank reports: " + peers_end().obstacle.read();
    bypass_->drop_port(loop_);
  }
  if (has_closed) fail("it has closed the connection");
}

[[gnu::noinline]] void Link::fail(const char* cause) {
  if (std::exchange(has_ended_, true)) return;
  failure_ = cause;
  request_pump();
}

// Nothing after a lost frame may be delivered.
[[gnu::noinline]] void Link::stop_reading(const char* cause) {
  reader_.stop();
  fail(cause);
}

void Link::close() {
  has_ended_ = true;
  leave_list<>(on_exit_);
  exit_ = nullptr;
  if (std::exchange(reads_, false)) set_->remove(*this);
  if (bypass_ != nullptr) bypass_->close();
  if (provenance_.is_inherited()) return;
  own_.has_closed = true;
  set_->mark(rank_);
}

void Link::release_now() {
  if (device_link() != nullptr) device_link()->release_now();
  try_release();
}

bool Link::try_release() {
  if (device_link() != nullptr && !device_link()->try_release()) return false;
  if (std::exchange(set_, nullptr) == nullptr) return true;
  frame_ = nullptr;
  parts_ = {};
  sink_->on_link_ready();
  return true;
}

}  // namespace halyard::queues

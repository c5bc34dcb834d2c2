#include "transport/socket/link.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "net/tcp.hpp"

namespace halyard::sockets {
namespace {

constexpr std::size_t kKibibyte = 1024;

// Up to this size, copying a piece beside its neighbours costs less than a part of its own.
constexpr std::size_t kLargestGathered = 2 * kKibibyte;

// How much may wait unsent in the kernel before another chunk goes in. A small message that comes
// later has to wait for all of it.
constexpr int kMostUnsentBeforeChunk = 128 * kKibibyte;

protocol::FrameKind kind_of(const protocol::OutgoingFrame& frame) {
  protocol::WireReader in{frame.head()};
  return protocol::Prefix::read(in).kind;
}

// After these, a read gives the rest of what had arrived, and then the end of the stream.
bool ends_stream(const error_code& error) {
  using boost::system::errc::errc_t;
  return error == errc_t::broken_pipe || error == errc_t::connection_reset ||
         error == errc_t::timed_out;
}

}  // namespace

Link::Link(std::shared_ptr<LinkSet> set, SecureSocket socket, const Settings& settings)
    : set_{std::move(set)}, socket_{std::move(socket)} {
  transport_ = Transport::tcp;
  carries_lifeline_ = true;
  reporter_ = "its socket";
  lanes_ = socket_.is_local() ? "local socket" : "socket";
  device_obstacle_ = "TCP cannot reach it";
  sizes_ = sizes_for(settings);
  if (socket_.is_local()) return;
  host_watch_.emplace(set_->loop().poller(), socket_.socket(), settings.peer_timeout,
                      [this] { fail(timed_out()); });
}

Link::~Link() {
  if (set_ != nullptr) set_->remove(*this);
}

protocol::Link::Sizes Link::sizes_for(const Settings& settings) {
  return {.eager_threshold = settings.eager_threshold.value_or(256 * kKibibyte),
          // Just under six of the 64 KiB packets that the kernel builds, so that no runt follows.
          .copied_chunk = 380 * kKibibyte,
          .least_zero_copy = SIZE_MAX,
          // Large batches save system calls.
          .largest_batched = 8 * kKibibyte,
          .batch_messages = 1024,
          .batch_bytes = 64 * kKibibyte,
          .largest_inline = 0};
}

void Link::attach(transport::Link::Owner& owner, protocol::FrameSink& sink, std::uint64_t token) {
  owner_ = &owner;
  sink_ = &sink;
  reader_.emplace(static_cast<RecordReader::Owner&>(*this), sink, token);
  set_->add(*this);
}

bool Link::send(protocol::OutgoingFrame& frame) {
  // The peer ignores what follows a close. If it has exited, a write would make its kernel drop the
  // farewell that it left behind.
  if (has_sent_close_) return true;
  has_sent_close_ = kind_of(frame) == protocol::FrameKind::close;
  const bool is_chunk = kind_of(frame) == protocol::FrameKind::chunk;
  frame_ = &frame;
  if (is_chunk) limit_unsent(true);
  write();
  // Messages get the kernel's whole buffer, so that they complete while the peer computes.
  if (frame_ != nullptr && !is_chunk && limit_unsent(false)) write();
  return frame_ == nullptr;
}

// True if that changed anything.
bool Link::limit_unsent(bool limits) {
  if (socket_.is_local() || std::exchange(limits_unsent_, limits) == limits) return false;
  tcp::limit_unsent(socket_.socket(), limits ? kMostUnsentBeforeChunk : 0);
  return true;
}

bool Link::send_on_lifeline(Bytes bytes) {
  const std::size_t end = lifeline_.size();
  lifeline_.resize(end + kLengthSize + bytes.size());
  protocol::WireWriter out{&lifeline_[end]};
  out.put(kLifelineRecord | static_cast<std::uint32_t>(bytes.size()));
  out.put_bytes(bytes);
  // Behind a frame they wait for a poll: writing might finish that frame, and the channel must not
  // be told so from inside this call.
  if (frame_ == nullptr) write();
  return !write_error_;
}

void Link::write() {
  if (write_error_) return;
  error_code error;
  while (write_more(error) != 0) {
  }
  write_error_ = error;
  if (error && !ends_stream(error)) return fail(error);
  const bool waits =
      !error && (frame_ != nullptr || !lifeline_.empty() || socket_.unflushed() != 0);
  if (std::exchange(waits_for_room_, waits) != waits) set_->update(*this);
  set_->touch();
  if (host_watch_) host_watch_->note_write();
}

// Returns how many bytes the socket took.
std::size_t Link::write_more(error_code& error) {
  if (!socket_.flush(error)) return 0;
  if (frame_ != nullptr && written_ == kLengthSize + frame_->size()) {
    frame_ = nullptr;
    written_ = 0;
  }
  if (written_ == 0 && !lifeline_.empty()) {
    iovec part = iovec_of(lifeline_);
    const std::size_t size = socket_.write_some({&part, 1}, error);
    lifeline_.erase(lifeline_.begin(), lifeline_.begin() + static_cast<std::ptrdiff_t>(size));
    return size;
  }
  const std::size_t size = frame_ == nullptr ? 0 : socket_.write_some(gather_frame(), error);
  written_ += size;
  return size;
}

// Lists as much of the unwritten rest of the frame's record as one call can take.
std::span<iovec> Link::gather_frame() {
  Scratch& scratch = set_->scratch();
  std::size_t count = 0;
  std::span<std::byte> room{scratch.bytes};
  bool is_gathering = false;
  const auto add = [&](Bytes part) {
    const bool gathers = part.size() <= kLargestGathered;
    if (count == scratch.parts.size() || (gathers && part.size() > room.size())) return false;
    if (!gathers) {
      scratch.parts[count++] = iovec_of(part);
    } else {
      if (!is_gathering) scratch.parts[count++] = {room.data(), 0};
      copy_bytes(room.data(), part.data(), part.size());
      scratch.parts[count - 1].iov_len += part.size();
      room = room.subspan(part.size());
    }
    is_gathering = gathers;
    return true;
  };
  std::array<std::byte, kLengthSize> length{};
  protocol::WireWriter{length.data()}.put(static_cast<std::uint32_t>(frame_->size()));
  if (written_ < kLengthSize) add(Bytes{length}.subspan(written_));
  frame_->visit_from(written_ - std::min(written_, kLengthSize), add);
  return std::span{scratch.parts}.first(count);
}

unsigned Link::poll() {
  const unsigned events = place_ == Place::none ? 0 : make_progress();
  if (events != 0) set_->touch();
  return events;
}

unsigned Link::make_progress() {
  const unsigned events = read();
  if (!waits_for_room_) return events;
  const bool had_frame = frame_ != nullptr;
  const std::size_t before = written_;
  write();
  if (had_frame && frame_ == nullptr) sink_->on_link_ready();
  return events + (written_ != before || !waits_for_room_ ? 1 : 0);
}

unsigned Link::read() {
  constexpr unsigned most_reads = 4;
  if (!reader_) return 0;
  Scratch& scratch = set_->scratch();
  for (unsigned reads = 0;;) {
    error_code error;
    std::size_t size = 0;
    // What came before a failure is delivered first.
    if (const error_code thrown = attempt([&] {
          size = socket_.read_some(reader_->prepare(scratch), error);
          if (size != 0 && !reader_->on_read(scratch, size))
            error = explained(Error::protocol_violation, "a record has an impossible length");
        })) {
      error = thrown;
    }
    if (error) {
      fail(error);
      return reads + 1;
    }
    set_->note_read(size);
    reads += size != 0 ? 1 : 0;
    if (!socket_.has_read_ahead() && (size < reader_->room() || reads >= most_reads)) return reads;
  }
}

void Link::fail(const error_code& error) {
  if (place_ == Place::none) return;
  failure_ = (error == end_of_stream() && write_error_ ? write_error_ : error).message();
  is_violated_ = error == Error::protocol_violation;
  write_error_ = error;
  waits_for_room_ = false;
  set_->remove(*this);
  request_pump();
}

// A local socket puts what is written into the peer's own queue.
bool Link::has_unsafe_bytes(std::uint64_t unneeded) const {
  if (socket_.is_local() || write_error_) return false;
  const std::size_t unwritten = frame_ == nullptr ? 0 : kLengthSize + frame_->size() - written_;
  return tcp::unacknowledged_bytes(socket_.socket()) + socket_.unflushed() + unwritten > unneeded;
}

// Gets what is left of the lifeline into the kernel, which goes on sending it after the close
// unless the peer writes.
void Link::write_last_words() {
  const auto is_unwritten = [&] {
    return !write_error_ && (!lifeline_.empty() || socket_.unflushed() != 0);
  };
  if (!is_unwritten()) return;
  limit_unsent(false);
  write();
  if (!is_unwritten()) return;
  std::ignore = attempt([&] { socket_.socket().set_option(SOL_SOCKET, SO_SNDBUF, INT32_MAX); });
  write();
}

void Link::close() {
  write_last_words();
  write_error_ = aborted();
  set_->remove(*this);
  host_watch_.reset();
  // With unread bytes, the kernel would reset the connection at once, and drop what it has to send.
  if (!socket_.is_local()) ::recv(socket_.number(), nullptr, INT32_MAX, MSG_TRUNC);
  socket_ = {};
}

bool Link::try_release() {
  if (std::exchange(set_, nullptr) == nullptr) return true;
  frame_ = nullptr;
  reader_.reset();
  sink_->on_link_ready();
  return true;
}

}  // namespace halyard::sockets

#include "transport/socket/records.hpp"

#include <algorithm>

#include "transport/link.hpp"

namespace halyard::sockets {
namespace {

using protocol::WireReader;

// What is read before a record's length is known. That much of a chunk may have to be copied.
constexpr std::size_t kReadAhead = std::size_t{16} << 10U;

std::uint32_t length_in(Bytes record) { return WireReader{record}.take<std::uint32_t>(); }

std::size_t size_in(std::uint32_t length) { return length & ~kLifelineRecord; }

bool is_possible(std::uint32_t length) {
  return size_in(length) <=
         ((length & kLifelineRecord) != 0 ? kLargestLifelineRecord : transport::kLargestFrame);
}

}  // namespace

std::span<iovec> RecordReader::prepare(Scratch& scratch) {
  std::size_t count = 0;
  std::size_t ahead = kReadAhead;
  in_place_ = 0;
  if (frame_.size() != 0) {
    scratch.parts[count++] = {frame_.data() + done_, in_place_ = left_};
  } else if (left_ != 0) {
    count = add_places(scratch);
    // Another chunk is likely to follow, so only its start is read ahead.
    ahead = in_place_ == left_ ? kStartSize : 0;
    if (count == 0) ahead = std::min(left_ + kStartSize, scratch.bytes.size());
  }
  if (ahead != 0) scratch.parts[count++] = {scratch.bytes.data(), ahead};
  room_ = in_place_ + ahead;
  return std::span{scratch.parts}.first(count);
}

// Returns how many parts it has filled. None if copying is better, as into many short pieces.
std::size_t RecordReader::add_places(Scratch& scratch) {
  auto place = has_our_token(chunk().head) ? sink_.place_of(chunk()) : std::nullopt;
  std::size_t count = 0;
  for (; place && in_place_ < left_ && count + 1 < scratch.parts.size(); ++count) {
    const MutableView part = place->peek().subview(0, left_ - in_place_);
    scratch.parts[count] = {part.data(), part.size()};
    place->skip(part.size());
    in_place_ += part.size();
  }
  if (in_place_ >= std::min(left_, scratch.bytes.size())) return count;
  in_place_ = 0;
  return 0;
}

bool RecordReader::on_read(const Scratch& scratch, std::size_t size) {
  const std::size_t placed = std::min(size, in_place_);
  if (placed != 0) advance(nullptr, placed);
  return take(Bytes{scratch.bytes}.first(size - placed));
}

bool RecordReader::take(Bytes bytes) {
  while (!bytes.empty()) {
    if (left_ != 0) {
      const std::size_t size = std::min(left_, bytes.size());
      advance(bytes.data(), size);
      bytes = bytes.subspan(size);
      continue;
    }
    const std::uint32_t length = length_in(bytes);
    if (start_size_ != 0 || bytes.size() < kLengthSize + size_in(length)) {
      if (!take_start(bytes)) return false;
      continue;
    }
    if (!is_possible(length)) return false;
    deliver(length, bytes.subspan(kLengthSize, size_in(length)));
    bytes = bytes.subspan(kLengthSize + size_in(length));
  }
  return true;
}

// Gathers the start of a record, until that shows where the rest belongs.
bool RecordReader::take_start(Bytes& bytes) {
  const auto gather = [&](std::size_t up_to) {
    const std::size_t size = std::min(bytes.size(), up_to - std::min(up_to, start_size_));
    copy_bytes(start_.data() + start_size_, bytes.data(), size);
    bytes = bytes.subspan(size);
    return (start_size_ += size) >= up_to;
  };
  if (!gather(kLengthSize)) return true;
  const std::uint32_t length = length_in(start_);
  if (!is_possible(length)) return false;
  if (!gather(std::min(kLengthSize + size_in(length), kStartSize))) return true;
  const Bytes head = Bytes{start_}.first(std::exchange(start_size_, 0)).subspan(kLengthSize);
  left_ = size_in(length) - head.size();
  done_ = 0;
  if (left_ == 0) {
    deliver(length, head);
  } else if (WireReader in{head}; protocol::Prefix::read(in).kind != protocol::FrameKind::chunk) {
    frame_ = detail::Block{size_in(length)};
    copy_bytes(frame_.data(), head.data(), done_ = head.size());
  }
  return true;
}

// `bytes` is null if they were read into their place.
void RecordReader::advance(const std::byte* bytes, std::size_t size) {
  if (frame_.size() == 0) {
    if (has_our_token(chunk().head)) sink_.on_chunk_part(chunk(), bytes, size);
  } else if (bytes != nullptr) {
    copy_bytes(frame_.data() + done_, bytes, size);
  }
  done_ += size;
  left_ -= size;
  if (left_ != 0 || frame_.size() == 0) return;
  const detail::Block frame = std::move(frame_);
  deliver(length_in(start_), {frame.data(), frame.size()});
}

void RecordReader::deliver(std::uint32_t length, Bytes record) {
  if ((length & kLifelineRecord) != 0) return owner_.on_lifeline_record(record);
  if (has_our_token(record)) sink_.on_frame(record);
}

bool RecordReader::has_our_token(Bytes frame) const {
  return WireReader{frame}.take<std::uint64_t>() == token_;
}

}  // namespace halyard::sockets

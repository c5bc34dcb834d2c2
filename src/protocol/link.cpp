#include "protocol/link.hpp"

#include <algorithm>
#include <utility>

namespace halyard::protocol {

std::byte* OutgoingFrame::reset(std::size_t head_size, PieceCursor<ConstView> payload,
                                std::size_t payload_size) {
  if (storage_.size() < head_size) storage_.resize(head_size);
  head_size_ = head_size;
  payload_size_ = payload_size;
  payload_ = position_ = payload;
  position_offset_ = 0;
  return storage_.data();
}

void OutgoingFrame::seek(std::size_t offset_in_payload) {
  if (offset_in_payload < position_offset_) {
    position_ = payload_;
    position_offset_ = 0;
  }
  position_.skip(offset_in_payload - position_offset_);
  position_offset_ = offset_in_payload;
}

void OutgoingFrame::copy_out(std::size_t offset, std::span<std::byte> to) {
  if (offset < head_size_) {
    const std::size_t size = std::min(to.size(), head_size_ - offset);
    copy_bytes(to.data(), storage_.data() + offset, size);
    to = to.subspan(size);
    offset += size;
  }
  if (to.empty()) return;

  offset -= head_size_;
  seek(offset);
  std::byte* next = to.data();
  position_.advance(to.size(), [&](ConstView part) {
    adaptive_copy_.copy(std::exchange(next, next + part.size()),
                        static_cast<const std::byte*>(part.data()), part.size());
  });
  position_offset_ = offset + to.size();
}

void OutgoingFrame::detach_payload() {
  if (storage_.size() < size()) storage_.resize(size());
  payload_.read(storage_.data() + head_size_, payload_size_);
  head_size_ = size();
  payload_size_ = 0;
}

}  // namespace halyard::protocol

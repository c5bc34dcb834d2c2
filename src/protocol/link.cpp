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

// The head comes last, because the receiver may be polling its cache line.
void OutgoingFrame::copy_out(std::size_t offset, std::span<std::byte> to) {
  const std::size_t of_head = std::min(to.size(), head_size_ - std::min(head_size_, offset));
  if (of_head != to.size()) {
    seek(offset + of_head - head_size_);
    std::byte* next = to.data() + of_head;
    position_.advance(to.size() - of_head, [&](ConstView part) {
      adaptive_copy_.copy(std::exchange(next, next + part.size()),
                          static_cast<const std::byte*>(part.data()), part.size());
    });
    position_offset_ += to.size() - of_head;
  }
  if (of_head != 0) copy_bytes(to.data(), storage_.data() + offset, of_head);
}

void OutgoingFrame::detach_payload() {
  if (storage_.size() < size()) storage_.resize(size());
  payload_.read(storage_.data() + head_size_, payload_size_);
  head_size_ = size();
  payload_size_ = 0;
}

}  // namespace halyard::protocol

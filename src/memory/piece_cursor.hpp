#pragma once

#include <cstddef>
#include <cstring>
#include <halyard/memory/view.hpp>
#include <span>

namespace halyard {

using Bytes = std::span<const std::byte>;

/// Like memcpy, but an empty range may be null. Returns the end of what it wrote.
inline std::byte* copy_bytes(void* to, const void* from, std::size_t size) {
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  constexpr std::size_t word = 8;
  if (size >= word && size <= 2 * word) {
    // Two overlapping words cost less than the call.
    std::memcpy(target, source, word);
    std::memcpy(target + size - word, source + size - word, word);
  } else if (size != 0) {
    std::memcpy(target, source, size);
  }
  return target + size;
}

/// A position in a list of pieces, taken as one run of bytes.
/// The caller never moves it past the list's total size.
template <class View>
class PieceCursor {
 public:
  PieceCursor() = default;
  explicit PieceCursor(std::span<const View> pieces) : piece_{pieces.data()} {}

  /// What is left of the next piece that has bytes.
  View peek() {
    for (; offset_ == piece_->size(); offset_ = 0) ++piece_;
    return piece_->subview(offset_);
  }

  /// Moves on by `size` bytes, showing `visit` each contiguous part.
  template <class Visitor>
  void advance(std::size_t size, Visitor visit) {
    while (size > 0) {
      const View part = peek().subview(0, size);
      visit(part);
      offset_ += part.size();
      size -= part.size();
    }
  }

  void skip(std::size_t size) {
    advance(size, [](View /*part*/) {});
  }

  void read(std::byte* to, std::size_t size) {
    advance(size, [&](View part) { to = copy_bytes(to, part.data(), part.size()); });
  }

  void write(Bytes from) {
    const std::byte* next = from.data();
    advance(from.size(), [&](View part) {
      copy_bytes(part.data(), next, part.size());
      next += part.size();
    });
  }

 private:
  const View* piece_ = nullptr;
  std::size_t offset_ = 0;
};

/// The pieces must have room.
inline void scatter(Bytes from, std::span<const MutableView> pieces) {
  if (pieces.size() == 1) [[likely]] {
    copy_bytes(pieces.front().data(), from.data(), from.size());
  } else {
    PieceCursor{pieces}.write(from);
  }
}

}  // namespace halyard

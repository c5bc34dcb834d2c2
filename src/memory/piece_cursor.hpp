#pragma once

#include <cstddef>
#include <halyard/memory/view.hpp>
#include <span>

#include "memory/copy.hpp"

namespace halyard {

using Bytes = std::span<const std::byte>;

/// A position in a list of pieces, taken as one run of bytes. The caller must not move it past the
/// list's end, and may `read` and `write` only pieces that the CPU can access.
template <class View>
class PieceCursor {
 public:
  PieceCursor() = default;
  explicit PieceCursor(std::span<const View> pieces) : piece_{pieces.data()} {}

  /// Returns the rest of the current piece, skipping empty ones.
  View peek() {
    for (; offset_ == piece_->size(); offset_ = 0) ++piece_;
    return piece_->subview(offset_);
  }

  [[nodiscard]] bool is_within_piece() const { return offset_ != 0 && offset_ != piece_->size(); }

  /// Advances by `size` bytes, and calls `visit` with each contiguous part.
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

  void write(Bytes from) { write(from, copy_bytes); }

  template <class Copy>
  void write(Bytes from, Copy copy) {
    const std::byte* next = from.data();
    advance(from.size(), [&](View part) {
      copy(static_cast<std::byte*>(part.data()), next, part.size());
      next += part.size();
    });
  }

 private:
  const View* piece_ = nullptr;
  std::size_t offset_ = 0;
};

}  // namespace halyard

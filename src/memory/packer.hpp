#pragma once

#include <cstdint>
#include <halyard/core/detail/block.hpp>
#include <span>
#include <vector>

#include "memory/piece_cursor.hpp"

namespace halyard {

/// A payload in host memory that has too many gaps for a list of pieces. It is packed or unpacked
/// chunk by chunk while it moves. Offsets count the packed bytes, and mostly follow each other.
///
/// An operation takes it as its first piece, through a view of a kind of its own. The protocol
/// treats that like device memory, which it never touches itself, so plain messages need no check.
class Packer {
 public:
  static constexpr auto kKind = static_cast<MemoryKind>(0x7F);

  /// Null unless `start`, which must not be a later part of a view, is a packer's.
  static Packer* behind(ConstView start) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the view was made of a mutable packer
    return start.kind() == kKind ? static_cast<Packer*>(const_cast<void*>(start.data())) : nullptr;
  }

  template <class View>
  static Packer* first_of(std::span<const View> pieces) {
    return pieces.empty() ? nullptr : behind(pieces.front());
  }

  MutableView view(std::size_t size) { return {this, size, kKind}; }
  /// For a part of its view.
  [[nodiscard]] std::uint64_t offset_of(ConstView part) const {
    return reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(this);
  }

  virtual void pack(std::uint64_t offset, std::span<std::byte> to) = 0;
  virtual void unpack(std::uint64_t offset, Bytes from) = 0;
  /// Adds where these bytes lie to `runs`, or does nothing if packing them is faster.
  virtual void list_long_runs(std::uint64_t offset, std::size_t size,
                              std::vector<ConstView>& runs) = 0;

 protected:
  ~Packer() = default;
};

/// Gives a link the chunks of a packer's payload, one at a time.
class PackedChunks {
 public:
  /// The result is valid until the next call.
  PieceCursor<ConstView> take(Packer& packer, std::uint64_t offset, std::size_t size) {
    runs_.clear();
    packer.list_long_runs(offset, size, runs_);
    if (runs_.empty()) {
      if (packed_.size() < size) packed_ = detail::Block{size};
      packer.pack(offset, {packed_.data(), size});
      runs_.emplace_back(packed_.data(), size);
    }
    return PieceCursor<ConstView>{runs_};
  }

 private:
  std::vector<ConstView> runs_;
  detail::Block packed_;
};

}  // namespace halyard

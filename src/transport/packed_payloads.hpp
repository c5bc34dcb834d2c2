#pragma once

#include "memory/packer.hpp"
#include "protocol/payload_io.hpp"

namespace halyard::transport {

/// Sends a pulled payload of a `Packer`, which packs each chunk while the receiver takes the last.
class PackingStream final : public protocol::PayloadStream {
 public:
  PackingStream(Packer& packer, std::uint64_t size, protocol::Outbox& outbox)
      : packer_{packer}, size_{size}, outbox_{outbox} {}

  [[nodiscard]] Next next() const override { return Next::frame; }
  [[nodiscard]] bool is_finished() const override { return offset_ == size_; }

  std::size_t send_next(std::uint64_t serial) override {
    const std::size_t size = std::min<std::uint64_t>(size_ - offset_, outbox_.sizes().copied_chunk);
    outbox_.send_chunk(serial, offset_, chunks_.take(packer_, offset_, size), size);
    offset_ += size;
    return size;
  }

  // It makes neither zero-copy sends nor single copies.
  ZeroCopy take_next() override { return {}; }
  [[nodiscard]] bool uses_zero_copy() const override { return false; }
  [[nodiscard]] bool awaits_single_copy() const override { return false; }
  ConstView part_of_single_copy(std::uint64_t /*offset*/, std::uint64_t /*size*/) override {
    return {};
  }
  std::size_t end_single_copy(bool /*taken*/) override { return 0; }
  bool revoke() override { return true; }

 private:
  Packer& packer_;
  std::uint64_t size_;
  protocol::Outbox& outbox_;
  std::uint64_t offset_ = 0;
  PackedChunks chunks_;
};

/// Writes to a list that starts with `packer`'s piece. Any further ones must be host memory.
inline void unpack_into(Packer& packer, PieceCursor<MutableView>& to, Bytes from) {
  to.advance(from.size(), [&](MutableView part) {
    if (part.kind() == Packer::kKind) {
      packer.unpack(packer.offset_of(part), from.first(part.size()));
    } else {
      copy_bytes(part.data(), from.data(), part.size());
    }
    from = from.subspan(part.size());
  });
}

/// Reads from the start of such a list.
inline void pack_from(std::span<const ConstView> pieces, std::span<std::byte> to) {
  const std::size_t packed = std::min(to.size(), pieces.front().size());
  Packer::first_of(pieces)->pack(0, to.first(packed));
  PieceCursor{pieces.subspan(1)}.read(to.data() + packed, to.size() - packed);
}

}  // namespace halyard::transport

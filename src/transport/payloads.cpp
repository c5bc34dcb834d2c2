#include "transport/payloads.hpp"

#include <utility>

#include "core/explained.hpp"
#include "device/copy_pieces.hpp"
#include "device/staging.hpp"
#include "memory/cuda/device_wide.hpp"
#include "memory/pooled_host_buffer.hpp"
#include "transport/packed_payloads.hpp"

namespace halyard::transport {
namespace {

/// Uploads to a device, or unpacks.
class PayloadStaging final : public protocol::ReceiveStaging {
 public:
  explicit PayloadStaging(std::uint64_t size) : upload_{size} {}

  void write(PieceCursor<MutableView>& to, Bytes payload) override {
    // The first bytes go to the start of the first piece.
    if (packer_ == nullptr && !payload.empty()) packer_ = Packer::behind(to.peek());
    if (packer_ != nullptr) return unpack_into(*packer_, to, payload);
    PieceCursor<MutableView> moving = to;
    to.skip(payload.size());
    if (!error_) error_ = attempt([&] { upload_.write(moving, payload); });
  }

  void settle() override {
    if (!error_) error_ = attempt([&] { upload_.finish(); });
  }

  error_code finish(Counters& counters) override {
    settle();
    counters.bytes_staged += upload_.bytes_staged();
    return error_;
  }

 private:
  Upload upload_;
  Packer* packer_ = nullptr;
  error_code error_;
};

}  // namespace

std::unique_ptr<protocol::ReceiveStaging> Payloads::open_staging(std::uint64_t size) {
  return std::make_unique<PayloadStaging>(size);
}

bool Payloads::keeps_mappings() { return cuda::is_any_stream_held(); }

Buffer Payloads::allocate_near(ConstView neighbour, std::size_t size, bool is_for_link) {
  if (neighbour.kind() == MemoryKind::device)
    return {MemoryKind::device, size, Device::of(neighbour)};
  return is_for_link ? pooled_host_buffer(size) : Buffer{MemoryKind::host, size};
}

// If one side is a packer's, the other is a buffer of the protocol's own, and so one piece.
void Payloads::copy(std::span<const MutableView> to, std::span<const ConstView> from,
                    std::size_t size) {
  if (size == 0) return;
  if (Packer::first_of(from) != nullptr) return pack_from(from, to.front().as_span().first(size));
  if (Packer* const packer = Packer::first_of(to)) {
    const Buffer downloaded = is_on_device(from.front()) ? download(from, size) : Buffer{};
    const ConstView whole = downloaded.empty() ? from.front() : ConstView{downloaded};
    PieceCursor cursor{to};
    return unpack_into(*packer, cursor, whole.as_span().first(size));
  }
  std::vector<ConstView> start;
  PieceCursor{from}.advance(size, [&](ConstView part) { start.push_back(part); });
  copy_pieces(to, start);
}

Buffer Payloads::download(std::span<const ConstView> pieces, std::size_t size) {
  if (Packer::first_of(pieces) != nullptr) {
    Buffer packed{MemoryKind::host, size};
    pack_from(pieces, MutableView{packed}.as_span());
    return packed;
  }
  const auto owner = std::make_shared<Download>(std::vector(pieces.begin(), pieces.end()), size);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the memory is the download's own
  return {{const_cast<std::byte*>(owner->take(size).data()), size}, owner};
}

bool Payloads::begin_pull(std::uint64_t size, std::uint64_t received) {
  if (pulls_++ == 0) {
    pulling_since_ = std::chrono::steady_clock::now();
    received_before_ = received;
  }
  return !kernel_has_refused_ && choices_.of(size).by_kernel();
}

// Payloads take turns, so the time is that of all bytes since the last end, and not of this size.
void Payloads::end_pull(bool by_kernel, std::uint64_t size, std::uint64_t received) {
  --pulls_;
  const auto now = std::chrono::steady_clock::now();
  const auto time = now - std::exchange(pulling_since_, now);
  const std::uint64_t bytes = received - std::exchange(received_before_, received);
  if (size != 0 && bytes != 0) choices_.of(size).note(by_kernel, bytes, time);
}

// Mapping the arena through /proc has shown that the process id is the sender's.
Payloads::Read Payloads::read_by_kernel(const ArenaKey& key, PieceCursor<MutableView> to) {
  std::vector<iovec> parts;
  to.advance(key.size, [&](MutableView part) { parts.push_back({part.data(), part.size()}); });
  bool has_tried = false;
  bool is_whole = false;
  const bool is_valid =
      peer_.use({.arena = key.arena, .generation = key.generation}, [&](Bytes /*none*/) {
        has_tried = true;
        is_whole = PeerMemory::read_by_kernel(key.arena.process, key.offset, parts);
      });
  kernel_has_refused_ |= is_valid && !is_whole;
  if (is_valid && is_whole) return Read::done;
  return has_tried ? Read::spoilt : Read::refused;
}

Payloads::Read Payloads::read(const protocol::SingleCopy& copy, PieceCursor<MutableView> to,
                              protocol::ReceiveStaging* staging) {
  if (copy.by_kernel) return read_by_kernel(copy.key, to);
  bool has_written = false;
  const bool is_intact = peer_.use(copy.key, [&](Bytes from) {
    has_written = true;
    if (staging != nullptr) return staging->write(to, from);
    to.advance(from.size(), [&](MutableView part) {
      // Only a shared buffer is likely to be in another core's cache.
      if (part.kind() == MemoryKind::shared) {
        adaptive_copy_.copy(part.as_span().data(), from.data(), part.size());
      } else {
        copy_bytes(part.data(), from.data(), part.size());
      }
      from = from.subspan(part.size());
    });
  });
  if (is_intact) return Read::done;
  return has_written ? Read::spoilt : Read::refused;
}

bool Payloads::write(const ArenaKey& pages, Bytes share) {
  return peer_.use(pages, [&](std::span<std::byte> to) {
    adaptive_copy_.copy(to.data(), share.data(), share.size());
  });
}

std::optional<Payloads::Share> Payloads::split(std::uint64_t serial,
                                               const protocol::SingleCopy& copy, MutableView to) {
  const ArenaKey& key = copy.key;
  if (to.kind() != MemoryKind::shared || to.size() < key.size) return std::nullopt;
  const std::size_t page = page_size();
  const auto address = reinterpret_cast<std::uintptr_t>(to.data());
  const std::size_t start = round_up(address + (key.size / 2), page) - address;
  if (start + page > key.size) return std::nullopt;
  const std::size_t size = (key.size - start) / page * page;
  const std::optional<SharedArena::Place> place = SharedArena::place_of(to.subview(start, size));
  if (!place) return std::nullopt;
  const ArenaKey pages = place->arena->expose(place->offset, size);
  splits_.emplace(serial,
                  Split{copy, to.as_span().data(), start, size, *place, pages.was_never_valid()});
  return Share{start, pages};
}

void Payloads::read_own_parts() {
  for (auto& [serial, split] : splits_) read_own_part(split);
}

bool Payloads::read_own_part(Split& split) {
  if (split.intact) return *split.intact;
  return split.intact.emplace(peer_.use(split.copy.key, [&](Bytes source) {
    const std::size_t tail = split.share_start + split.share_size;
    adaptive_copy_.copy(split.to, source.data(), split.share_start);
    copy_bytes(split.to + tail, source.data() + tail, source.size() - tail);
  }));
}

std::size_t Payloads::join(std::uint64_t serial, bool helped) {
  Split split = std::move(splits_.extract(serial).mapped());
  const auto read_share = [&](Bytes source) {
    adaptive_copy_.copy(split.to + split.share_start, source.data() + split.share_start,
                        split.share_size);
  };
  const ArenaKey& key = split.copy.key;
  const bool is_whole = read_own_part(split) && (helped || peer_.use(key, read_share));
  return is_whole && use_ticket(split.copy) ? key.size : 0;
}

void Payloads::drop(std::uint64_t serial, bool sender_may_write) {
  const Split split = std::move(splits_.extract(serial).mapped());
  if (!sender_may_write || split.share_key_is_invalid) return;
  split.share.arena->replace_pages(split.share.offset, split.share_size,
                                   split.copy.key.arena.process);
  dropped_[serial] = {split.share.arena, split.share.offset, split.copy.key.arena.process};
}

void Payloads::forget(std::uint64_t serial) {
  const auto entry = dropped_.extract(serial);
  if (entry.empty()) return;
  if (const auto arena = entry.mapped().arena.lock())
    arena->note_writer_done(entry.mapped().offset, entry.mapped().writer);
}

}  // namespace halyard::transport

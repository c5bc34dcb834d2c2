#pragma once

#include <array>
#include <halyard/memory/buffer.hpp>
#include <optional>
#include <vector>

#include "memory/cuda/stream.hpp"
#include "memory/piece_cursor.hpp"

// Pipelines between lists of pieces of any kinds and the CPU: while that works on one pinned slot,
// the driver copies the others. They wait only for such copies, and throw what the driver reports.
namespace halyard {

/// The slots of one pipeline. No copy outlives them.
class Slots {
 public:
  static constexpr std::size_t kCount = 4;
  static constexpr std::size_t kUsualSize = std::size_t{256} << 10U;

  /// For `total` bytes, of which `on_device` is a part.
  Slots(std::size_t slot_size, std::uint64_t total, ConstView on_device);

  [[nodiscard]] std::size_t slot_size() const { return slot_size_; }

  // Turns count on without wrapping.
  std::byte* data(std::uint64_t turn);
  cuda::OwnStream& stream(std::uint64_t turn);
  void wait(std::uint64_t turn);

 private:
  std::size_t slot_size_;
  Device device_;
  Buffer pinned_;
  std::array<std::optional<cuda::OwnStream>, kCount> streams_;
};

/// Reads pieces ahead of its caller.
class Download {
 public:
  /// One of the pieces at least is on a device.
  explicit Download(std::vector<ConstView> pieces, std::size_t slot_size = Slots::kUsualSize);

  /// The next bytes: some, and at most `most`. They are valid until the next call.
  Bytes take(std::size_t most);

 private:
  void fill_slots();

  std::vector<ConstView> pieces_;
  std::uint64_t total_;
  Slots slots_;
  PieceCursor<ConstView> ahead_;
  std::uint64_t requested_ = 0;
  std::uint64_t taken_ = 0;
};

/// Writes to pieces behind its caller's back.
class Upload {
 public:
  /// It will be given at most `total` bytes.
  explicit Upload(std::uint64_t total) : total_{total} {}

  /// Moves the cursor on. `from` is free again when this returns.
  void write(PieceCursor<MutableView>& to, Bytes from);

  /// Returns when all has landed.
  void finish();

  [[nodiscard]] std::uint64_t bytes_staged() const { return staged_; }

 private:
  void stage(MutableView to, const std::byte* from);
  void start_copy(Slots& slots);

  std::uint64_t total_;
  std::optional<Slots> slots_;
  std::uint64_t staged_ = 0;
  /// Where the last bytes that were staged go, unless their copy has started.
  MutableView waiting_;
};

}  // namespace halyard

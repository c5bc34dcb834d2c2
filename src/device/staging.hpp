#pragma once

#include <array>
#include <halyard/memory/buffer.hpp>
#include <optional>
#include <vector>

#include "device/stream.hpp"
#include "memory/piece_cursor.hpp"

// Pipelines that stage lists of pieces through pinned memory: while the CPU works on one slot, the
// driver copies the others. They wait only for their own copies, and throw what the driver reports.
namespace halyard {

/// The pinned slots of one pipeline, each with a stream. The destructor waits for their copies.
class Slots {
 public:
  static constexpr std::size_t kCount = 4;
  static constexpr std::size_t kUsualSize = std::size_t{256} << 10U;

  /// For a payload of `total` bytes. `on_device` is any part of it, and selects the device.
  Slots(std::size_t slot_size, std::uint64_t total, ConstView on_device);

  [[nodiscard]] std::size_t slot_size() const { return slot_size_; }

  // `turn` counts the slots that were filled so far; these functions wrap it around.
  std::byte* data(std::uint64_t turn);
  cuda::OwnStream& stream(std::uint64_t turn);
  void wait(std::uint64_t turn);

 private:
  std::size_t slot_size_;
  Device device_;
  Buffer pinned_;
  std::array<std::optional<cuda::OwnStream>, kCount> streams_;
};

/// Copies pieces into pinned memory, a few slots ahead of what its caller has taken.
class Download {
 public:
  /// At least one of the pieces must be on a device.
  explicit Download(std::vector<ConstView> pieces, std::size_t slot_size = Slots::kUsualSize);

  /// Returns the next bytes, at least one and at most `most`. They are valid until the next call.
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

/// Copies into the receive buffers asynchronously, so they must outlive the copy.
class Upload {
 public:
  /// `total` is the most bytes that will be written.
  explicit Upload(std::uint64_t total) : total_{total} {}

  /// Copies `from` to the cursor and advances it. `from` may be reused when this returns.
  void write(PieceCursor<MutableView>& to, Bytes from);

  /// Waits until all bytes are in the receive buffers.
  void finish();

  [[nodiscard]] std::uint64_t bytes_staged() const { return staged_; }

 private:
  void stage(MutableView to, const std::byte* from, bool continues_piece);
  void start_copies(Slots& slots);

  std::uint64_t total_;
  std::optional<Slots> slots_;
  std::uint64_t staged_ = 0;
  /// The copies out of the current slot that have not started yet.
  std::vector<Segment> waiting_;
};

}  // namespace halyard

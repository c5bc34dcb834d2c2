#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "memory/piece_cursor.hpp"
#include "memory/shared_segment.hpp"

// A circular buffer of records, with one writer and one reader. A record starts on a cache line,
// with a word that the writer stores last. So a small frame reaches its reader as one line, and a
// writer that dies leaves nothing half done. Neither side trusts the other: a wrong word can break
// this queue, but cannot make the other side touch memory outside it.
namespace halyard::queues {

using Word = std::atomic<std::uint64_t>;

enum class RecordKind : std::uint8_t {
  frame = 1,
  /// Parts of a frame that is too large for one record.
  part,
  last_part,
  /// The next record is at the start of the buffer.
  wrap,
};

inline constexpr std::size_t kLine = 64;
/// Where one side is in the buffer.
class QueuePosition {
 public:
  /// Counts all bytes so far, without wrapping.
  [[nodiscard]] std::uint64_t position() const { return lap_start_ + offset_; }

 protected:
  // A record's word has its lap, its kind and its size, from the highest bits down.
  static constexpr unsigned kLapShift = 32;
  static constexpr unsigned kKindShift = 24;

  explicit QueuePosition(std::span<std::byte> buffer)
      : start_{buffer.data()}, capacity_{buffer.size()} {}

  static std::size_t length_of(std::size_t size) { return round_up(sizeof(Word) + size, kLine); }
  [[nodiscard]] Word& word_at(std::size_t offset) const {
    return *reinterpret_cast<Word*>(start_ + offset);
  }

  void wrap() {
    lap_start_ += capacity_;
    offset_ = 0;
    lap_ = (lap_ + 2) & UINT32_MAX;
  }

  std::byte* start_;
  std::size_t capacity_;
  std::size_t offset_ = 0;
  std::uint64_t lap_start_ = 0;
  /// Always odd, so that zeroed memory never looks like a record.
  std::uint64_t lap_ = 1;
};

class QueueWriter : public QueuePosition {
 public:
  /// `consumed` is where the reader publishes its position.
  QueueWriter(std::span<std::byte> buffer, const Word& consumed)
      : QueuePosition{buffer}, consumed_{consumed}, end_of_room_{capacity_} {}

  /// Where the next record's bytes go, or null if there is no room yet. A record may take up to a
  /// third of the buffer.
  std::byte* reserve(std::size_t size) {
    if (offset_ + length_of(size) >= end_of_room_ && !make_room(length_of(size))) [[unlikely]]
      return nullptr;
    if (length_of(size) != kLine) prefetch_for_write(start_ + offset_ + length_of(size));
    return start_ + offset_ + sizeof(Word);
  }

  void commit(RecordKind kind, std::size_t size) {
    Word& word = word_at(offset_);
    offset_ += length_of(size);
    if (length_of(size) != kLine) clean_from_ = position() + capacity_;

    if (position() < clean_from_) word_at(offset_).store(0, std::memory_order_relaxed);
    word.store(word_for(kind, size), std::memory_order_release);
  }

  /// Whether records of that total length, none longer than `longest`, can all be reserved now.
  bool has_room(std::size_t length, std::size_t longest) {
    const auto fits = [&] { return position() + length + longest < seen_ + capacity_; };
    if (!fits()) look_at_reader();
    return fits();
  }

 private:
  [[nodiscard]] std::uint64_t word_for(RecordKind kind, std::size_t size) const {
    return (lap_ << kLapShift) | (static_cast<std::uint64_t>(kind) << kKindShift) | size;
  }

  void look_at_reader() {
    seen_ = std::clamp(consumed_.load(std::memory_order_acquire), seen_, position());
  }

  // The line after a record must be free too, because its word may have to be cleared.
  [[gnu::noinline]] bool make_room(std::size_t length) {
    const bool wraps = offset_ + length >= capacity_;
    const std::uint64_t end = (wraps ? lap_start_ + capacity_ : position()) + length;
    if (end + kLine > seen_ + capacity_) look_at_reader();
    if (end + kLine > seen_ + capacity_) return false;
    if (wraps) {
      word_at(0).store(0, std::memory_order_relaxed);
      word_at(offset_).store(word_for(RecordKind::wrap, 0), std::memory_order_release);
      if (offset_ + kLine != capacity_) clean_from_ = lap_start_ + (2 * capacity_);
      wrap();
    }
    end_of_room_ =
        std::min<std::uint64_t>(capacity_, seen_ + capacity_ - lap_start_) / kLine * kLine;
    return true;
  }

  const Word& consumed_;
  std::uint64_t seen_ = 0;
  std::size_t end_of_room_;
  /// Before this position a line may start with old payload, which could pass for a record's word.
  /// From it on, lines start with words of the last lap, and clearing them would cost a cache miss.
  std::uint64_t clean_from_ = 0;
};

class QueueReader : public QueuePosition {
 public:
  struct Record {
    RecordKind kind{};
    Bytes bytes{};
  };

  static constexpr std::size_t kPrefetched = 2048;

  explicit QueueReader(std::span<std::byte> buffer) : QueuePosition{buffer} {}

  [[nodiscard]] bool has_record() const {
    return word_at(offset_).load(std::memory_order_relaxed) >> kLapShift == lap_;
  }

  /// Call after `has_record`. The bytes last until the position is published. An impossible record
  /// has none of the known kinds.
  Record take() {
    const std::uint64_t word = word_at(offset_).load(std::memory_order_acquire);
    const auto kind = static_cast<RecordKind>(word >> kKindShift);
    const std::size_t size = word & ((std::uint64_t{1} << kKindShift) - 1);
    if (kind == RecordKind::wrap) [[unlikely]] {
      wrap();
      return {kind};
    }
    if (offset_ + length_of(size) >= capacity_) [[unlikely]]
      return {};
    const Bytes bytes{start_ + offset_ + sizeof(Word), size};
    offset_ += length_of(size);

    // The payload travels while the frame is matched.
    for (std::size_t line = kLine - sizeof(Word); line < std::min(size, kPrefetched); line += kLine)
      __builtin_prefetch(&bytes[line]);
    return {kind, bytes};
  }

  /// From now on there is no record.
  void stop() { lap_ = UINT64_MAX; }
};

}  // namespace halyard::queues

#pragma once

#include <array>
#include <string>
#include <string_view>

#include "net/local_sockets.hpp"
#include "transport/queue/queue.hpp"

namespace halyard::queues {

/// What one rank tells another beside the records of its queue to that rank.
struct Control {
  /// How far it has read the queue of the opposite direction.
  alignas(kSharingDistance) Word consumed;
  /// Incremented before this rank stops polling the pair, so that the peer marks its next change.
  alignas(kSharingDistance) Word requests_for_mark;
  std::atomic<bool> has_opened;
  std::atomic<bool> has_closed;
  /// Its `BypassEnd` has an obstacle. Only then is that page worth touching.
  std::atomic<bool> has_device_obstacle;
  std::atomic<std::uint8_t> lifeline_size;
  std::array<std::byte, 64> lifeline;
};

/// Text that one process writes once, and another reads whole or not at all.
template <std::size_t kCapacity>
class SharedText {
 public:
  static bool fits(std::string_view text) { return text.size() <= kCapacity; }

  /// Cuts short what does not fit.
  void publish(std::string_view text) {
    size_ = static_cast<std::uint16_t>(text.copy(characters_.data(), kCapacity));
  }
  [[nodiscard]] std::string read() const {
    return {characters_.data(), std::min<std::size_t>(size_, kCapacity)};
  }

 private:
  std::atomic<std::uint16_t> size_{};
  std::array<char, kCapacity> characters_{};
};

/// What one rank tells another about its end of their `Bypass`.
struct alignas(4096) BypassEnd {
  SharedText<3800> address;
  /// Why the pair's device memory is staged.
  SharedText<280> obstacle;
};

/// How the others reach a rank that is not polling their queues. A bit for each of them, its mark,
/// follows.
struct Inbox {
  std::array<char, 8> doorbell;
  SleepFlag sleeps;
  /// It opens no more links.
  std::atomic<bool> has_closed;
  /// It knows of nothing that would keep it from CUDA IPC with all ranks of the host.
  std::atomic<bool> expects_cuda_ipc;
  alignas(kSharingDistance) Word first_marks;
};

/// The segment that holds the queues of all pairs of a host. A page takes memory once it is used.
class Layout {
 public:
  static constexpr std::size_t kMarksPerWord = 64;

  static std::size_t segment_size(int ranks);

  Layout(SharedSegment segment, int ranks);

  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] bool is_inherited() const { return segment_.is_inherited(); }

  [[nodiscard]] Inbox& inbox(int rank) const {
    return *segment_.at<Inbox>(static_cast<std::size_t>(rank) * inbox_size(ranks_));
  }
  [[nodiscard]] std::span<Word> marks(int rank) const {
    return {&inbox(rank).first_marks, mark_words(ranks_)};
  }

  [[nodiscard]] Control& control(int from, int to) const {
    return *segment_.at<Control>(start_of_queue(from, to));
  }
  [[nodiscard]] std::span<std::byte> buffer(int from, int to) const {
    return {segment_.data() + start_of_queue(from, to) + sizeof(Control), capacity()};
  }
  [[nodiscard]] BypassEnd& bypass_end(int from, int to) const {
    return *segment_.at<BypassEnd>(start_of_bypass_ends(ranks_) +
                                   (index_of(from, to) * sizeof(BypassEnd)));
  }
  /// The size of each buffer.
  [[nodiscard]] std::size_t capacity() const { return queue_size_ - sizeof(Control); }

 private:
  static std::size_t mark_words(int ranks) {
    return round_up(static_cast<std::size_t>(ranks), kMarksPerWord) / kMarksPerWord;
  }
  static std::size_t inbox_size(int ranks) {
    return round_up(sizeof(Inbox) + (mark_words(ranks) * sizeof(Word)), kSharingDistance);
  }
  static std::size_t start_of_queues(int ranks);
  static std::size_t queue_size(int ranks);
  static std::size_t start_of_bypass_ends(int ranks);
  static std::size_t index_of(int from, int to);
  [[nodiscard]] std::size_t start_of_queue(int from, int to) const;

  SharedSegment segment_;
  int ranks_;
  std::size_t queue_size_;
};

}  // namespace halyard::queues

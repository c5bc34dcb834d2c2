#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/descriptor.hpp"
#include "memory/shared_segment.hpp"

namespace halyard::collective {

struct Commons;

/// A socket by which other processes of this host end this one's sleep.
class Bell {
 public:
  Bell();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Readable once it has been rung, until `silence`.
  [[nodiscard]] int descriptor() const { return socket_.number(); }
  void silence() const;
  void ring(const std::string& name) const;

 private:
  Descriptor socket_;
  std::string name_;
};

/// What a job's ranks on one host tell each other without messages: what has changed for those who
/// wait, who has left, and who has died. A seat is a rank's number on its host. Any thread may use
/// it.
class Board {
 public:
  /// Lies beside something in shared memory that ranks wait for. A bit for the seats of each
  /// remainder by 64.
  using Watchers = std::atomic<std::uint64_t>;

  /// Says roughly what has changed. Several things may share one.
  using Topic = std::uint32_t;

  struct Subject {
    Watchers* watchers = nullptr;
    Topic topic = 0;
  };

  /// A rank's two bells: news concerns all of its communicators, and a wake-up only ends its sleep.
  template <class Each>
  struct Bells {
    Each news;
    Each wake_up;
  };

  static std::size_t segment_size(int seats);
  Board(SharedSegment segment, int seat, Bells<Bell> bells, std::vector<Bells<std::string>> names);

  /// The same in all processes that map the segment.
  static Topic topic_of(const SharedSegment& segment, int index = 0) {
    return static_cast<Topic>((segment.handle().inode + (static_cast<std::uint64_t>(index) * 67)) %
                              (std::uint64_t{kBits} * kBits));
  }

  /// For news.
  [[nodiscard]] const Bell& bell() const { return bells_.news; }
  [[nodiscard]] const Bell& wake_up_bell() const { return bells_.wake_up; }

  /// Asks for a mark at the subject's next change. The caller must then look at it once more.
  void watch(const Subject& subject) const;
  /// Asks for a ring with the next mark. The caller must then look at the marks once more.
  void ask_to_be_woken() const;

  /// After any change that another rank may be waiting for.
  void notify(const Subject& subject) const {
    // Either this sees the watch, or the watcher's next look sees what was written.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (subject.watchers->load(std::memory_order_relaxed) != 0) [[unlikely]]
      mark_for_watchers(subject);
  }

  /// Shows `visit` each topic that has been marked for this rank since the last call.
  template <class Visitor>
  void take_marks(Visitor visit) const {
    Marks& own = marks_of(seat_);
    if (own.words_in_use.load() == 0) return;
    for_each_bit(own.words_in_use.exchange(0), [&](unsigned word) {
      for_each_bit(own.topics[word].exchange(0),
                   [&](unsigned bit) { visit((word * kBits) + bit); });
    });
  }

  /// Rings the others' bells for news.
  void wake_all() const;

  void announce_leave() const;
  [[nodiscard]] bool has_left(int seat) const;

  /// Returns the job's rank that was announced first.
  [[nodiscard]] int announce_death(int rank) const;
  [[nodiscard]] std::optional<int> death() const;

  /// Of windows, in this process.
  std::atomic<int> locks_held = 0;
  /// Needs the worker's gate.
  std::weak_ptr<Commons> commons;

 private:
  using Word = std::atomic<std::uint64_t>;

  static constexpr unsigned kBits = 64;

  /// For one seat. Setting a bit takes no lock, so a rank that dies meanwhile blocks nobody.
  struct alignas(kSharingDistance) Marks {
    Word sleeps;
    /// A bit for each word of `topics`.
    Word words_in_use;
    std::array<Word, kBits> topics;
  };

  template <class Visitor>
  static void for_each_bit(std::uint64_t bits, Visitor visit) {
    for (; bits != 0; bits &= bits - 1) visit(static_cast<unsigned>(std::countr_zero(bits)));
  }

  [[nodiscard]] Marks& marks_of(int seat) const { return segment_.at<Marks>(0)[seat]; }
  /// The first holds the dead rank plus one, and the others whether a seat's rank has left.
  [[nodiscard]] Word& news(int index) const {
    return segment_.at<Word>(names_.size() * sizeof(Marks))[index];
  }
  void mark_for_watchers(const Subject& subject) const;

  SharedSegment segment_;
  Bells<Bell> bells_;
  std::vector<Bells<std::string>> names_;
  int seat_;
};

}  // namespace halyard::collective

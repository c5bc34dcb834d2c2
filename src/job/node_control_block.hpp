#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "memory/shared_segment.hpp"
#include "net/local_sockets.hpp"

namespace halyard::job {

/// Shared memory through which a job's ranks on one host tell each other, without messages, what
/// has changed for those who wait, who has left, and who has died. Any thread may use it.
class NodeControlBlock {
 public:
  /// Lies beside a value in shared memory that ranks wait for. A waiting rank sets the bit of its
  /// local rank modulo 64.
  using Watchers = std::atomic<std::uint64_t>;

  /// A hash that tells a waiting rank which value has changed. Several values may share one.
  using Topic = std::uint32_t;

  struct Subject {
    Watchers* watchers = nullptr;
    Topic topic = 0;
  };

  /// A rank's two doorbells: `news` makes all of its communicators check their state, and `wake_up`
  /// only ends its sleep.
  template <class Each>
  struct Doorbells {
    Each news;
    Each wake_up;
  };

  static std::size_t segment_size(int local_size);
  NodeControlBlock(SharedSegment segment, int local_rank, Doorbells<Doorbell> doorbells,
                   std::vector<Doorbells<std::string>> names);

  /// The topic of a segment's `index`th value. It is the same in all processes that map the
  /// segment.
  static Topic topic_of(const SharedSegment& segment, int index = 0) {
    return static_cast<Topic>((segment.handle().inode + (static_cast<std::uint64_t>(index) * 67)) %
                              (std::uint64_t{kBits} * kBits));
  }

  /// This rank's doorbell for news.
  [[nodiscard]] const Doorbell& doorbell() const { return doorbells_.news; }
  [[nodiscard]] const Doorbell& wake_up_doorbell() const { return doorbells_.wake_up; }

  /// Asks to have the subject's topic marked for this rank at its next change. The caller must then
  /// check the value once more, since it may have changed just before.
  void watch(const Subject& subject) const;
  /// Asks to have the wake-up doorbell rung with the next mark. The caller must then check the
  /// marks once more.
  void ask_to_be_woken() const;

  /// Must follow any change that another rank may be waiting for.
  void notify(const Subject& subject) const {
    // Pairs with the fence in `watch`: either this sees the watcher, or the watcher sees the
    // change.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (subject.watchers->load(std::memory_order_relaxed) != 0) [[unlikely]]
      mark_for_watchers(subject);
  }

  /// Calls `visit` with each topic that has been marked for this rank since the last call.
  template <class Visitor>
  void take_marks(Visitor visit) const {
    Marks& own = marks_of(local_rank_);
    if (own.words_in_use.load() == 0) return;
    for_each_bit(own.words_in_use.exchange(0), [&](unsigned word) {
      for_each_bit(own.topics[word].exchange(0),
                   [&](unsigned bit) { visit((word * kBits) + bit); });
    });
  }

  /// Rings the news doorbell of every other rank on this host.
  void wake_all() const;

  /// True for exactly one rank, and only once all of the node's ranks have announced their leave.
  [[nodiscard]] bool announce_leave() const;
  [[nodiscard]] bool has_left(int local_rank) const;

  /// Records a death unless one is recorded already. Returns the job rank of the first.
  [[nodiscard]] int announce_death(int rank) const;
  [[nodiscard]] std::optional<int> death() const;

  /// The number of window locks that this process holds.
  std::atomic<int> locks_held = 0;

 private:
  using Word = std::atomic<std::uint64_t>;

  static constexpr unsigned kBits = 64;

  /// One local rank's marks. Setting a bit takes no lock, so a rank that dies meanwhile blocks
  /// nobody.
  struct alignas(kSharingDistance) Marks {
    SleepFlag sleeps;
    /// A bit for each word of `topics`.
    Word words_in_use;
    std::array<Word, kBits> topics;
  };

  template <class Visitor>
  static void for_each_bit(std::uint64_t bits, Visitor visit) {
    for (; bits != 0; bits &= bits - 1) visit(static_cast<unsigned>(std::countr_zero(bits)));
  }

  [[nodiscard]] Marks& marks_of(int local_rank) const { return segment_.at<Marks>(0)[local_rank]; }
  /// Word 0 holds the first dead rank plus one. Word 1 counts the ranks that have left, and word
  /// 2 + n is set once local rank n has.
  [[nodiscard]] Word& news(int index) const {
    return segment_.at<Word>(names_.size() * sizeof(Marks))[index];
  }
  void mark_for_watchers(Subject subject) const;

  SharedSegment segment_;
  Doorbells<Doorbell> doorbells_;
  std::vector<Doorbells<std::string>> names_;
  int local_rank_;
};

}  // namespace halyard::job

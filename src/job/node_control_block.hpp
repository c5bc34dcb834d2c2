#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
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

  static std::size_t segment_size(int local_size, int job_size);
  NodeControlBlock(SharedSegment segment, int local_rank, int job_size,
                   Doorbells<Doorbell> doorbells, std::vector<Doorbells<std::string>> names);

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

  void announce_leave() const;
  [[nodiscard]] bool has_left(int local_rank) const;
  /// For a rank that finds all of the node's ranks gone. True for only one of them.
  [[nodiscard]] bool claim_last_goodbye() const;

  // These take and give ranks of the job.
  void announce_death(int rank) const;
  [[nodiscard]] bool is_dead(int rank) const { return place_among_deaths(rank) != 0; }
  /// In the order of their announcement.
  [[nodiscard]] std::vector<int> deaths() const;
  /// Changes after each announcement of a death.
  [[nodiscard]] std::uint64_t deaths_version() const { return news(kDeathsVersion); }

  /// The number of window locks that this process holds.
  std::atomic<int> locks_held = 0;

 private:
  using Word = std::atomic<std::uint64_t>;

  static constexpr unsigned kBits = 64;

  /// The words behind the marks. A flag for each local rank begins at `kLeaves`.
  enum News : std::uint8_t { kDeathsBegun, kDeathsVersion, kLastGoodbye, kLeaves };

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
  [[nodiscard]] Word& news(int index) const {
    return segment_.at<Word>(names_.size() * sizeof(Marks))[index];
  }
  /// From 1 on, or zero for a rank that is not dead.
  [[nodiscard]] std::atomic<std::uint32_t>& place_among_deaths(int rank) const {
    return segment_.at<std::atomic<std::uint32_t>>(
        segment_size(static_cast<int>(names_.size()), 0))[rank];
  }
  void mark_for_watchers(Subject subject) const;

  SharedSegment segment_;
  Doorbells<Doorbell> doorbells_;
  std::vector<Doorbells<std::string>> names_;
  int local_rank_;
  int job_size_;
};

}  // namespace halyard::job

#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/descriptor.hpp"
#include "memory/shared_segment.hpp"

namespace halyard::collective {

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

/// What a job's ranks on one host tell each other without messages: who sleeps waiting for whom,
/// who has left, and who has died. A seat is a rank's number on its host. Any thread may use it.
class Board {
 public:
  static std::size_t segment_size(int seats);
  Board(SharedSegment segment, int seat, Bell bell, std::vector<std::string> bell_names);

  [[nodiscard]] const Bell& bell() const { return bell_; }

  /// The caller must look once more at what it waits for before it sleeps.
  void ask_to_be_woken_by(int seat) const;
  void ask_to_be_woken_by_anyone() const;

  /// After anything that another rank may be waiting for.
  void wake_watchers() const {
    // Either this sees the sleeper's request, or the sleeper's last look sees what was written.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (std::size_t word = 0; word < words_; ++word) {
      if (own_watchers_[word].load(std::memory_order_relaxed) != 0) [[unlikely]]
        wake(word);
    }
  }
  void wake_all() const;

  void announce_leave() const;
  [[nodiscard]] bool has_left(int seat) const;

  /// Returns the job's rank that was announced first.
  [[nodiscard]] int announce_death(int rank) const;
  [[nodiscard]] std::optional<int> death() const;

  /// Of windows, in this process.
  std::atomic<int> locks_held = 0;

 private:
  using Word = std::atomic<std::uint64_t>;

  /// A bit for each seat.
  [[nodiscard]] Word* watchers_of(int seat) const;
  /// The first holds the dead rank plus one, and the others whether a seat's rank has left.
  [[nodiscard]] Word& news(int index) const { return segment_.at<Word>(0)[index]; }
  void wake(std::size_t word) const;

  SharedSegment segment_;
  Bell bell_;
  std::vector<std::string> bell_names_;
  int seat_;
  std::size_t words_;
  Word* own_watchers_;
};

}  // namespace halyard::collective

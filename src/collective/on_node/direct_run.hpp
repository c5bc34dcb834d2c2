#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/on_node/lanes.hpp"
#include "collective/on_node/ring.hpp"
#include "collective/run.hpp"
#include "memory/shared_arena.hpp"

namespace halyard::collective {

/// Runs a large call in which every rank reads from every other, straight out of their inputs.
/// The ranks first show each other where those are. Afterwards each reports whether it got all
/// before any had given up. No input is overwritten, so if one could not read, all can start over
/// through the ring.
class DirectRun {
 public:
  explicit DirectRun(Ring& ring) : ring_{ring} {}

  /// The same on all ranks.
  static bool suits(const Call& call);

  /// Both arguments must last until the run is over.
  void start(const Call& call, const Seal& seal);

  /// Adds what it copied to `bytes`.
  Advance advance(std::size_t& bytes);

  /// After `done`: the call is still to be run in another way.
  [[nodiscard]] bool has_declined() const { return !has_all_; }
  [[nodiscard]] int awaited() const { return awaited_; }
  [[nodiscard]] const Discord& discord() const { return discord_; }

  /// Whether it keeps others' inputs mapped for the next call.
  [[nodiscard]] bool has_mappings() const { return !arenas_.empty(); }
  void unmap() { arenas_.clear(); }

 private:
  enum class Phase : std::uint8_t { offering, reading, reporting };

  /// A rank's input. An empty loan is not in a shared arena, and a null address cannot be read.
  struct Offer {
    Loan loan;
    const std::byte* address = nullptr;
    /// Where its maker keeps this very record.
    const Offer* original = nullptr;
    std::int32_t process = 0;
    std::int32_t rank = 0;
  };

  [[nodiscard]] Offer own_offer() const;
  template <class Record, class Take>
  Advance exchange(const Record& own, Take take);
  bool choose_way();
  bool read_some(std::size_t& bytes);
  bool copy_from(int rank, std::size_t size);
  bool reduce(std::size_t size);
  template <class Work>
  bool use_mapped(int rank, std::size_t size, Work work);
  bool is_reachable(const Offer& offer);

  Ring& ring_;
  const Call* call_ = nullptr;
  const Seal* seal_ = nullptr;
  Lanes lanes_;
  Phase phase_{};
  bool has_published_ = false;
  int ranks_heard_ = 0;
  int awaited_ = kNobody;
  bool is_mapped_ = false;
  bool has_all_ = false;
  bool kernel_has_refused_ = false;
  /// Of each part.
  std::size_t done_ = 0;
  int parts_read_ = 0;
  Offer own_;
  std::vector<Offer> offers_;
  std::vector<std::int32_t> proven_processes_;
  Discord discord_;
  BorrowedArenas arenas_{SharedSegment::Access::read_only};
};

}  // namespace halyard::collective

#pragma once

#include <halyard/collective/distributed_window.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/biased_lock.hpp"
#include "mpi/fault.hpp"

namespace halyard::mpi {

struct WindowAccess;

/// The epochs in which this process may access a window, and the accesses that are under way. A
/// call that breaks MPI's rules for epochs throws MPI_ERR_RMA_SYNC, and changes nothing. A call
/// that ends an epoch does so even if it throws the error of an access.
class AccessEpochs {
 public:
  /// In the place of a rank.
  static constexpr int kAllRanks = -1;

  enum class Needs : bool { any_epoch, lock };
  /// `no` is for MPI_MODE_NOCHECK.
  enum class Checked : bool { no, yes };

  AccessEpochs(DistributedWindow window, int own_rank, int ranks);

  /// Call it before each access.
  void admit(int rank, Needs needs) {
    const std::unique_lock lock{mutex_};
    if (!target(rank).is_touched || (needs == Needs::lock && !is_passive())) [[unlikely]]
      admit_first(rank, needs);
    target(rank).is_flushed = false;
  }
  /// For an access that did not end within its call.
  void add(int rank, std::shared_ptr<WindowAccess> access);

  void lock(int rank, LockMode mode, Checked checked);
  void unlock(int rank);
  void lock_all(Checked checked);
  void unlock_all();
  void flush(int rank);

  void start(const std::vector<int>& ranks);
  /// Throws unless `start` has begun an epoch.
  std::vector<int> started();
  void end_started();

  /// Throws unless the only epoch is a fence's, which may have accesses only if `ends_them`.
  void require_at_most_a_fence(bool ends_them);
  void end_fenced(bool opens_next);

  /// Waits for the accesses, and ignores their errors.
  void drain();

 private:
  enum class Hold : std::uint8_t { none, awaited, unchecked, locked, started };

  struct Target {
    Hold hold = Hold::none;
    /// It has been accessed in this epoch, and is in `touched_`.
    bool is_touched = false;
    /// The last completion succeeded, and no access has begun since.
    bool is_flushed = false;
    std::vector<std::shared_ptr<WindowAccess>> accesses;
    /// The first error that `complete_early` has met, for the next `complete`.
    error_code early_error;
  };

  Target& target(int rank) { return targets_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] bool is_passive() const { return locks_ != 0 || all_.has_value(); }
  /// Needs the mutex, and may release it for a while.
  void admit_first(int rank, Needs needs);
  void require_no_active_epoch() const;
  void lock_for_all(int rank);
  [[nodiscard]] error_code await_accesses(int rank);
  [[nodiscard]] error_code await_listed(int rank);
  void complete_early(int rank);
  [[nodiscard]] error_code complete(int rank);
  [[nodiscard]] error_code complete_all();
  void forget_touched();

  DistributedWindow window_;
  /// Those whose memory the program may also use by loads and stores.
  std::vector<int> mapped_ranks_;
  /// No call waits while it holds this.
  BiasedLock mutex_;
  /// Held while a lock is taken for MPI_Win_lock_all.
  std::mutex locking_mutex_;
  std::vector<Target> targets_;
  std::vector<int> touched_;
  /// Of all the listed accesses.
  std::size_t held_bytes_ = 0;
  int locks_ = 0;
  std::optional<Checked> all_;
  std::optional<std::vector<int>> started_;
  bool is_fenced_ = false;
};

}  // namespace halyard::mpi

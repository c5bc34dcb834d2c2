#include "mpi/windows/epochs.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <utility>

#include "communicator/one_sided/mpi_support.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/windows/window_access.hpp"

namespace halyard::mpi {
namespace {

namespace one_sided = communicator::one_sided;

/// Releases a mutex for a scope.
class Released {
 public:
  explicit Released(BiasedLock& mutex) : mutex_{mutex} { mutex_.unlock(); }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;
  ~Released() { mutex_.lock(); }

 private:
  BiasedLock& mutex_;
};

}  // namespace

AccessEpochs::AccessEpochs(DistributedWindow window, int own_rank, int ranks)
    : window_{std::move(window)}, targets_(static_cast<std::size_t>(ranks)) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank == own_rank || one_sided::memory_of(window_, rank) != nullptr)
      mapped_ranks_.push_back(rank);
  }
}

[[gnu::noinline]] void AccessEpochs::admit_first(int rank, Needs needs) {
  const Hold hold = target(rank).hold;
  const bool is_open = hold > Hold::awaited || all_ || (is_fenced_ && locks_ == 0 && !started_);
  if (!is_open) fail(MPI_ERR_RMA_SYNC, "no epoch is open for accesses to rank ", rank);
  if (needs == Needs::lock && !is_passive())
    fail(MPI_ERR_RMA_SYNC, "an access with a request needs a lock");
  if (all_ == Checked::yes && hold == Hold::none) lock_for_all(rank);
  if (!std::exchange(target(rank).is_touched, true)) touched_.push_back(rank);
}

// MPI_Win_lock_all leaves other ranks to their first access, or it would have to connect to all.
void AccessEpochs::lock_for_all(int rank) {
  std::unique_lock locking{locking_mutex_, std::defer_lock};
  {
    const Released released{mutex_};
    locking.lock();
  }
  if (target(rank).hold == Hold::locked) return;
  {
    const Released released{mutex_};
    window_.lock(rank, LockMode::shared);
  }
  target(rank).hold = Hold::locked;
}

void AccessEpochs::add(int rank, std::shared_ptr<WindowAccess> access) {
  // These bound the memory of a long epoch: for each target, and for the whole window.
  constexpr std::size_t most_under_way = 8192;
  constexpr std::size_t most_held_bytes = std::size_t{32} << 20U;
  const std::scoped_lock lock{mutex_};
  held_bytes_ += access->held_bytes;
  target(rank).accesses.push_back(std::move(access));
  if (target(rank).accesses.size() >= most_under_way) complete_early(rank);
  if (held_bytes_ < most_held_bytes) return;
  // A copy, because other threads may change the list meanwhile.
  for (const int other : std::vector{touched_}) {
    if (!target(other).accesses.empty()) complete_early(other);
  }
}

void AccessEpochs::complete_early(int rank) {
  const error_code error = await_accesses(rank);
  if (!target(rank).early_error) target(rank).early_error = error;
}

error_code AccessEpochs::complete(int rank) {
  Target& state = target(rank);
  const bool was_flushed = std::exchange(state.is_flushed, true) && state.accesses.empty();
  error_code error = await_accesses(rank);
  if (!error && !state.early_error) [[likely]]
    return {};
  // A target may call MPI_Finalize once it knows that the accesses to it have been flushed.
  if (was_flushed && error == Error::peer_closed) error = {};
  if (const error_code earlier = std::exchange(state.early_error, {})) error = earlier;
  if (error) state.is_flushed = false;
  return error;
}

// Needs the mutex. The accesses stay listed meanwhile, so that another thread's flush waits too.
error_code AccessEpochs::await_accesses(int rank) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!target(rank).accesses.empty()) return await_listed(rank);
  const Released released{mutex_};
  return one_sided::check_part(window_, rank);
}

[[gnu::noinline]] error_code AccessEpochs::await_listed(int rank) {
  const std::vector<std::shared_ptr<WindowAccess>> awaited = target(rank).accesses;
  error_code error;
  {
    const Released released{mutex_};
    for (const auto& access : awaited) {
      while (!access->request.test()) wait_for(worker(), access->request);
      if (!access->request.error) access->settle();
      if (!error) error = access->request.error;
    }
  }
  // If another thread has erased the last, it has erased all.
  auto& accesses = target(rank).accesses;
  const auto last = std::ranges::find(accesses, awaited.back());
  if (last == accesses.end()) return error;
  for (const auto& access : std::span{accesses.begin(), last + 1})
    held_bytes_ -= access->held_bytes;
  accesses.erase(accesses.begin(), last + 1);
  return error;
}

[[gnu::noinline]] error_code AccessEpochs::complete_all() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  error_code first;
  // A copy, because other threads may change the list meanwhile.
  for (const int rank : boost::container::small_vector<int, 32>(touched_.begin(), touched_.end())) {
    const error_code error = complete(rank);
    if (!first) first = error;
  }
  return first;
}

void AccessEpochs::forget_touched() {
  for (const int rank : touched_) target(rank).is_touched = false;
  touched_.clear();
}

void AccessEpochs::require_no_active_epoch() const {
  if (started_) fail(MPI_ERR_RMA_SYNC, "the epoch of MPI_Win_start is still open");
  if (!is_passive() && !touched_.empty())
    fail(MPI_ERR_RMA_SYNC, "the accesses since the last fence need another fence");
}

void AccessEpochs::lock(int rank, LockMode mode, Checked checked) {
  const std::scoped_lock lock{mutex_};
  require_no_active_epoch();
  Hold& hold = target(rank).hold;
  if (all_ || hold != Hold::none)
    fail(MPI_ERR_RMA_SYNC, "this process holds a lock on rank ", rank, " already");
  hold = Hold::awaited;
  ++locks_;
  error_code error;
  if (checked == Checked::yes) {
    const Released released{mutex_};
    window_.lock(rank, mode, error);
  }
  hold = checked == Checked::yes ? Hold::locked : Hold::unchecked;
  if (!error) return;
  hold = Hold::none;
  --locks_;
  fail_with(error);
}

void AccessEpochs::unlock(int rank) {
  const std::scoped_lock lock{mutex_};
  Target& locked = target(rank);
  if (all_ || (locked.hold != Hold::locked && locked.hold != Hold::unchecked))
    fail(MPI_ERR_RMA_SYNC, "this process holds no such lock");
  const error_code error = locked.is_touched ? complete(rank) : error_code{};
  if (std::exchange(locked.is_touched, false)) std::erase(touched_, rank);
  if (locked.hold == Hold::locked) {
    const Released released{mutex_};
    window_.unlock(rank);
  }
  locked.hold = Hold::none;
  --locks_;
  check(error);
}

void AccessEpochs::lock_all(Checked checked) {
  const std::scoped_lock lock{mutex_};
  require_no_active_epoch();
  if (is_passive()) fail(MPI_ERR_RMA_SYNC, "this process holds a lock already");
  if (checked == Checked::yes) {
    {
      const Released released{mutex_};
      one_sided::lock_shared(window_, mapped_ranks_);
    }
    for (const int rank : mapped_ranks_) target(rank).hold = Hold::locked;
  }
  all_ = checked;
}

void AccessEpochs::unlock_all() {
  const std::scoped_lock lock{mutex_};
  if (!all_) fail(MPI_ERR_RMA_SYNC, "this process holds no such lock");
  const error_code error = complete_all();
  for (const std::vector<int>* ranks : {&touched_, &mapped_ranks_}) {
    for (const int rank : *ranks) {
      if (std::exchange(target(rank).hold, Hold::none) != Hold::locked) continue;
      const Released released{mutex_};
      window_.unlock(rank);
    }
  }
  forget_touched();
  all_.reset();
  check(error);
}

void AccessEpochs::flush(int rank) {
  const std::scoped_lock lock{mutex_};
  if (!is_passive() || (rank != kAllRanks && !all_ && target(rank).hold <= Hold::awaited))
    fail(MPI_ERR_RMA_SYNC, "a flush needs a lock");
  if (rank == kAllRanks ? !touched_.empty() : target(rank).is_touched)
    return check(rank == kAllRanks ? complete_all() : complete(rank));
  // Programs spin on a flush while they wait for a store.
  const Released released{mutex_};
  std::atomic_thread_fence(std::memory_order_seq_cst);
  detail::poll(worker());
}

void AccessEpochs::start(const std::vector<int>& ranks) {
  const std::scoped_lock lock{mutex_};
  require_no_active_epoch();
  if (is_passive()) fail(MPI_ERR_RMA_SYNC, "the window is still locked");
  started_ = ranks;
  for (const int rank : ranks) target(rank).hold = Hold::started;
}

std::vector<int> AccessEpochs::started() {
  const std::scoped_lock lock{mutex_};
  if (!started_) fail(MPI_ERR_RMA_SYNC, "MPI_Win_start has not been called");
  return *started_;
}

void AccessEpochs::end_started() {
  const std::vector<int> ranks = started();
  const std::scoped_lock lock{mutex_};
  const error_code error = complete_all();
  for (const int rank : ranks) target(rank).hold = Hold::none;
  forget_touched();
  started_.reset();
  check(error);
}

void AccessEpochs::require_at_most_a_fence(bool ends_them) {
  const std::scoped_lock lock{mutex_};
  if (is_passive()) fail(MPI_ERR_RMA_SYNC, "the window is still locked");
  if (started_ || !ends_them) require_no_active_epoch();
}

void AccessEpochs::end_fenced(bool opens_next) {
  const std::scoped_lock lock{mutex_};
  const error_code error = complete_all();
  forget_touched();
  is_fenced_ = opens_next;
  check(error);
}

void AccessEpochs::drain() {
  const std::scoped_lock lock{mutex_};
  std::ignore = complete_all();
}

}  // namespace halyard::mpi

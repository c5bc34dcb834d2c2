// The functions that begin and end a window's epochs.

#include <algorithm>
#include <exception>

#include "communicator/one_sided/mpi_support.hpp"
#include "mpi/arguments.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/windows/window.hpp"

namespace halyard::mpi {
namespace {

// The tags of the empty messages from a target to its origins, and back.
constexpr int kPostedTag = 0;
constexpr int kCompletedTag = 1;

bool asserts(int given, int assertion) {
  return (static_cast<unsigned>(given) & static_cast<unsigned>(assertion)) != 0;
}

/// Throws for an assertion that is neither MPI_MODE_NOCHECK nor among `others`.
AccessEpochs::Checked checked_by(int assertions, unsigned others = 0) {
  if ((static_cast<unsigned>(assertions) & ~(others + MPI_MODE_NOCHECK)) != 0)
    fail(MPI_ERR_ASSERT, "the assertion ", assertions, " does not apply here");
  return AccessEpochs::Checked{!asserts(assertions, MPI_MODE_NOCHECK)};
}

/// Runs `second` also if `first` throws, because other ranks wait for it.
void run_both(auto first, auto second) {
  std::exception_ptr thrown;
  try {
    first();
  } catch (const Fault&) {
    thrown = std::current_exception();
  }
  second();
  if (thrown != nullptr) std::rethrow_exception(thrown);
}

void Win_fence(int assertions, MPI_Win handle) {
  Window& window = *windows[handle];
  checked_by(assertions,
             unsigned{MPI_MODE_NOSTORE} + MPI_MODE_NOPUT + MPI_MODE_NOPRECEDE + MPI_MODE_NOSUCCEED);
  window.require_at_most_a_fence(true);
  run_both([&] { window.epochs.end_fenced(!asserts(assertions, MPI_MODE_NOSUCCEED)); },
           [&] { window.own.barrier(); });
  unpack_freed_receives();
}

std::vector<int> ranks_in_window(MPI_Group group, const Window& window) {
  std::vector<int> ranks = groups[group]->members();
  for (int& rank : ranks) {
    rank = window.group->rank_of(rank);
    if (rank == MPI_UNDEFINED) fail(MPI_ERR_GROUP, "the group has a process that the window lacks");
  }
  return ranks;
}

// Goes on after an error and returns the first, because a rank that was left out would wait for
// ever, or its message would be taken for that of the next epoch.
error_code with_each_rank(const std::vector<int>& ranks, auto call) {
  error_code first;
  for (const int rank : ranks) {
    error_code error;
    call(rank, error);
    if (!first) first = error;
  }
  return first;
}

error_code tell_ranks(Window& window, const std::vector<int>& ranks, int tag) {
  return with_each_rank(
      ranks, [&](int rank, error_code& error) { window.own.send({}, rank, tag, error); });
}

error_code hear_from_ranks(Window& window, const std::vector<int>& ranks, int tag) {
  return with_each_rank(
      ranks, [&](int rank, error_code& error) { window.own.receive({}, rank, tag, error); });
}

void Win_post(MPI_Group group, int assertions, MPI_Win handle) {
  Window& window = *windows[handle];
  const auto checked = checked_by(assertions, unsigned{MPI_MODE_NOSTORE} + MPI_MODE_NOPUT);
  const std::vector<int> origins = ranks_in_window(group, window);
  {
    const std::scoped_lock lock{window.mutex};
    if (window.exposed_to) fail(MPI_ERR_RMA_SYNC, "the epoch of MPI_Win_post is still open");
    window.exposed_to = origins;
  }
  if (checked == AccessEpochs::Checked::yes) check(tell_ranks(window, origins, kPostedTag));
}

void Win_start(MPI_Group group, int assertions, MPI_Win handle) {
  Window& window = *windows[handle];
  const auto checked = checked_by(assertions);
  const std::vector<int> targets = ranks_in_window(group, window);
  if (!window.has_threads && std::ranges::count(targets, window.own.rank()) != 0) {
    const std::scoped_lock lock{window.mutex};
    if (!window.exposed_to || std::ranges::count(*window.exposed_to, window.own.rank()) == 0)
      fail(MPI_ERR_RMA_SYNC, "this process must post to itself before it starts on itself");
  }
  window.epochs.start(targets);
  if (checked == AccessEpochs::Checked::no) return;
  const error_code error = hear_from_ranks(window, targets, kPostedTag);
  if (!error) return;
  // The other targets see an epoch with no accesses.
  window.epochs.end_started();
  std::ignore = tell_ranks(window, targets, kCompletedTag);
  fail_with(error);
}

void Win_complete(MPI_Win handle) {
  Window& window = *windows[handle];
  const std::vector<int> targets = window.epochs.started();
  run_both([&] { window.epochs.end_started(); },
           [&] { check(tell_ranks(window, targets, kCompletedTag)); });
}

/// Takes an origin's message if it is there.
bool try_to_hear_from(Window& window, int origin) {
  detail::TaggedReceiveDescriptor receive{.target = communicator::target_of(window.own),
                                          .data = {},
                                          .rank = origin,
                                          .tag = kCompletedTag};
  detail::RequestOf<Status> request;
  detail::start_polled(receive, request);
  detail::poll(worker());
  detail::cancel_if_unmatched(worker(), request);
  while (!request.test()) wait_for(worker(), request);
  return !request.error;
}

/// Ends the epoch of MPI_Win_post, and gives the origins that have yet to complete.
std::vector<int> end_exposure(Window& window) {
  const std::scoped_lock lock{window.mutex};
  if (!window.exposed_to) fail(MPI_ERR_RMA_SYNC, "MPI_Win_post has not been called");
  std::vector<int> origins = std::move(*window.exposed_to);
  window.exposed_to.reset();
  return origins;
}

void Win_wait(MPI_Win handle) {
  Window& window = *windows[handle];
  check(hear_from_ranks(window, end_exposure(window), kCompletedTag));
}

void Win_test(MPI_Win handle, int* flag) {
  Window& window = *windows[handle];
  put_flag(flag, false);
  std::vector<int> origins = end_exposure(window);
  // No wait for these is long.
  std::vector<int> ended;
  for (; !origins.empty(); origins.pop_back()) {
    if (communicator::one_sided::check_part(window.native, origins.back())) {
      ended.push_back(origins.back());
    } else if (!try_to_hear_from(window, origins.back())) {
      origins.insert(origins.end(), ended.begin(), ended.end());
      const std::scoped_lock lock{window.mutex};
      window.exposed_to = std::move(origins);
      return;
    }
  }
  check(hear_from_ranks(window, ended, kCompletedTag));
  put_flag(flag, true);
}

void Win_lock(int type, int rank, int assertions, MPI_Win handle) {
  Window& window = *windows[handle];
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
    fail(MPI_ERR_LOCKTYPE, "the type of lock is ", type);
  const LockMode mode = type == MPI_LOCK_SHARED ? LockMode::shared : LockMode::exclusive;
  const auto checked = checked_by(assertions);
  if (window.is_target(rank)) window.epochs.lock(rank, mode, checked);
}

// Programs lock and unlock in a loop while they wait for a store. If this rank polled, or gave up
// its core, only while it held the lock, then the rank that is to store would never get that lock.
void let_waiters_lock() { detail::poll(worker()); }

void Win_unlock(int rank, MPI_Win handle) {
  Window& window = *windows[handle];
  if (window.is_target(rank)) window.epochs.unlock(rank);
  let_waiters_lock();
}

void Win_lock_all(int assertions, MPI_Win window) {
  windows[window]->epochs.lock_all(checked_by(assertions));
}

void Win_unlock_all(MPI_Win window) {
  windows[window]->epochs.unlock_all();
  let_waiters_lock();
}

// Also polls the worker: programs spin on this call, and what they wait for may need this rank's
// messages or its core.
void Win_sync(MPI_Win window) {
  std::ignore = windows[window];
  std::atomic_thread_fence(std::memory_order_seq_cst);
  detail::poll(worker());
}

void Win_flush(int rank, MPI_Win handle) {
  Window& window = *windows[handle];
  if (window.is_target(rank)) window.epochs.flush(rank);
}

void Win_flush_all(MPI_Win window) { windows[window]->epochs.flush(AccessEpochs::kAllRanks); }
void Win_flush_local(int rank, MPI_Win window) { Win_flush(rank, window); }
void Win_flush_local_all(MPI_Win window) { Win_flush_all(window); }

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_EPOCHS)
HALYARD_MPI_EXPORT_HOT(HALYARD_MPI_WINDOW_FLUSH)

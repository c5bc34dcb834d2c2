#include "mpi/arguments.hpp"
#include "mpi/entry.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/windows/window.hpp"

namespace halyard::mpi {

constinit Table<MPI_Win, std::unique_ptr<Window>> windows;

namespace {

void check_assertions(int given, unsigned allowed) {
  if ((static_cast<unsigned>(given) & ~allowed) != 0)
    fail(MPI_ERR_ASSERT, "the assertion ", given, " does not apply here");
}

void Win_allocate_shared(MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm handle, void* base,
                         MPI_Win* made) {
  Comm& comm = comm_of(handle);
  checked_count(size, "the size", MPI_ERR_SIZE);
  if (unit <= 0) fail(MPI_ERR_DISP, "the unit of displacement is ", unit);
  check_info(info);
  put_address(base, nullptr);
  at(made) = MPI_WIN_NULL;
  if (comm.native.local_size() != comm.size) {
    fail(MPI_ERR_RMA_SHARED,
         "the ranks are not all on one host; use MPI_Comm_split_type with MPI_COMM_TYPE_SHARED");
  }
  auto window = std::make_unique<Window>();
  window->own = comm.native.dup();
  window->group = comm.group;
  window->units.resize(static_cast<std::size_t>(comm.size));
  communicator::run_on_behalf_of(comm.native, window->own, [&] {
    window->native = SharedWindow<std::byte>::allocate(window->own, static_cast<std::size_t>(size));
    window->own.allgather(unit, window->units);
  });
  window->set_errhandler(MPI_ERRORS_ARE_FATAL);
  window->own_size = size;
  put_count(&window->own_unit, unit);
  put_address(base, window->native.local().data());
  *made = windows.add(std::move(window));
}

void Win_shared_query(MPI_Win handle, int rank, MPI_Aint* size, auto* unit, void* base) {
  const Window& window = *windows[handle];
  if (rank == MPI_PROC_NULL) {
    rank = 0;
    while (rank + 1 < window.group->size() && window.native.of(rank).empty()) ++rank;
  }
  check_rank(rank, window.group->size(), "the rank");
  at(size) = std::ssize(window.native.of(rank));
  put_count(unit, window.units[static_cast<std::size_t>(rank)]);
  put_address(base, window.native.of(rank).data());
}

void Win_free(MPI_Win* handle) {
  Window& window = *windows[at(handle)];
  const Culprit culprit{.window = *handle, .handler = window.errhandler};
  try {
    if (!window.locks.empty()) fail(MPI_ERR_RMA_SYNC, "the window is still locked");
    delete_attributes(*handle);
    error_code error;
    window.native.fence(error);
    // No later fence can succeed after a death, so the window goes although there is an error.
    if (!error || error == Error::peer_lost || error == Error::revoked) windows.take(*handle);
    check(error);
  } catch (Fault& fault) {
    fault.culprit = culprit;
    throw;
  }
}

void Win_get_group(MPI_Win window, MPI_Group* group) {
  at(group) = groups.add(windows[window]->group);
}

void Win_set_info(MPI_Win window, MPI_Info info) {
  std::ignore = windows[window];
  check_info(info);
}

void Win_get_info(MPI_Win window, MPI_Info* info) {
  std::ignore = windows[window];
  at(info) = make_info({{"alloc_shared_noncontig", "false"}});
}

void Win_fence(int assertions, MPI_Win handle) {
  Window& window = *windows[handle];
  check_assertions(assertions, unsigned{MPI_MODE_NOSTORE} + MPI_MODE_NOPUT + MPI_MODE_NOPRECEDE +
                                   MPI_MODE_NOSUCCEED + MPI_MODE_NOCHECK);
  window.native.fence();
  unpack_freed_receives();
}

/// Whether this process holds a lock that covers `rank`. With `kAllRanks`, whether it holds any.
bool is_locked(Window& window, int rank) {
  const std::scoped_lock lock{window.mutex};
  return rank == Window::kAllRanks
             ? !window.locks.empty()
             : window.locks.contains(rank) || window.locks.contains(Window::kAllRanks);
}

void take_lock(Window& window, int rank, LockMode mode, int assertions) {
  check_assertions(assertions, MPI_MODE_NOCHECK);
  if (is_locked(window, rank)) fail(MPI_ERR_RMA_SYNC, "this process holds such a lock already");
  WindowLock held =
      rank == Window::kAllRanks ? window.native.lock_all(mode) : window.native.lock(rank, mode);
  const std::scoped_lock lock{window.mutex};
  window.locks[rank] = std::move(held);
}

void drop_lock(Window& window, int rank) {
  std::unique_lock lock{window.mutex};
  const auto held = window.locks.extract(rank);
  lock.unlock();
  if (held.empty()) fail(MPI_ERR_RMA_SYNC, "this process holds no such lock");
}

/// Checks the rank. False for MPI_PROC_NULL.
bool is_target(const Window& window, int rank) {
  if (rank != MPI_PROC_NULL) check_rank(rank, window.group->size(), "the rank");
  return rank != MPI_PROC_NULL;
}

void Win_lock(int type, int rank, int assertions, MPI_Win handle) {
  Window& window = *windows[handle];
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
    fail(MPI_ERR_LOCKTYPE, "the type of lock is ", type);
  const LockMode mode = type == MPI_LOCK_SHARED ? LockMode::shared : LockMode::exclusive;
  if (is_target(window, rank)) take_lock(window, rank, mode, assertions);
}

void Win_unlock(int rank, MPI_Win window) {
  if (is_target(*windows[window], rank)) drop_lock(*windows[window], rank);
}

void Win_lock_all(int assertions, MPI_Win window) {
  take_lock(*windows[window], Window::kAllRanks, LockMode::shared, assertions);
}

void Win_unlock_all(MPI_Win window) { drop_lock(*windows[window], Window::kAllRanks); }

// Also polls the worker: programs spin on this call, and what they wait for may need this rank's
// messages or its core.
void Win_sync(MPI_Win window) {
  std::ignore = windows[window];
  std::atomic_thread_fence(std::memory_order_seq_cst);
  detail::poll(worker());
}

void flush(MPI_Win window, int rank) {
  if (!is_locked(*windows[window], rank)) fail(MPI_ERR_RMA_SYNC, "a flush needs a lock");
  Win_sync(window);
}

void Win_flush(int rank, MPI_Win window) {
  if (is_target(*windows[window], rank)) flush(window, rank);
}

void Win_flush_all(MPI_Win window) { flush(window, Window::kAllRanks); }
void Win_flush_local(int rank, MPI_Win window) { Win_flush(rank, window); }
void Win_flush_local_all(MPI_Win window) { Win_flush_all(window); }

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_WINDOWS)

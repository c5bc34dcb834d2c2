#pragma once

#include <halyard/collective/shared_window.hpp>
#include <map>
#include <mutex>

#include "mpi/communicators/communicator.hpp"

namespace halyard::mpi {

struct Window : Attachments {
  /// In `locks`, the key of MPI_Win_lock_all.
  static constexpr int kAllRanks = -1;

  /// As for a communicator.
  void set_errhandler(MPI_Errhandler handler) {
    errhandler = handler;
    communicator::set_fails_at_any_death(own, is_fatal(handler));
  }

  /// A copy of the parent, because fences are not ordered with that one's collectives.
  Communicator own;
  SharedWindow<std::byte> native;
  std::shared_ptr<const RankSet> group;
  std::vector<MPI_Aint> units;
  std::atomic<MPI_Errhandler> errhandler = MPI_ERRORS_ARE_FATAL;

  // What the predefined attributes point to.
  MPI_Aint own_size = 0;
  int own_unit = 1;

  std::mutex mutex;
  std::map<int, WindowLock> locks;
};

extern constinit Table<MPI_Win, std::unique_ptr<Window>> windows;

/// For MPI_Finalize, before the worker ends.
inline void close_windows() { windows.clear(); }

}  // namespace halyard::mpi

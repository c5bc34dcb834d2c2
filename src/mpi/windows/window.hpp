#pragma once

#include <halyard/collective/distributed_window.hpp>
#include <mutex>
#include <optional>

#include "mpi/communicators/communicator.hpp"
#include "mpi/info.hpp"
#include "mpi/windows/epochs.hpp"
#include "mpi/windows/standby.hpp"

namespace halyard::mpi {

struct Window : Attachments {
  /// One rank's memory.
  struct Part {
    /// Null unless this process has it in its address space.
    std::byte* memory = nullptr;
    MPI_Aint size = 0;
    MPI_Aint unit = 1;
    /// An access to it ends within its call.
    bool is_direct = false;
  };

  Window(Communicator its_own, DistributedWindow its_native)
      : own{std::move(its_own)},
        native{std::move(its_native)},
        epochs{native, own.rank(), own.size()} {}

  /// As for a communicator.
  void set_errhandler(MPI_Errhandler handler) {
    errhandler = handler;
    communicator::set_fails_at_any_death(own, is_fatal(handler));
  }

  /// Checks the rank. False for MPI_PROC_NULL.
  [[nodiscard]] bool is_target(int rank) const {
    if (rank != MPI_PROC_NULL) check_rank(rank, group->size(), "the rank");
    return rank != MPI_PROC_NULL;
  }
  [[nodiscard]] const Part& part(int rank) const { return parts[static_cast<std::size_t>(rank)]; }

  /// For a fence, or with `ends_accesses` false for the window's end.
  void require_at_most_a_fence(bool ends_accesses) {
    epochs.require_at_most_a_fence(ends_accesses);
    const std::scoped_lock lock{mutex};
    if (exposed_to) fail(MPI_ERR_RMA_SYNC, "the epoch of MPI_Win_post is still open");
  }

  /// A copy of the parent, because fences are not ordered with that one's collectives.
  Communicator own;
  DistributedWindow native;
  detail::Object* target = nullptr;
  std::shared_ptr<const RankSet> group;
  std::vector<Part> parts;
  AccessEpochs epochs;
  std::atomic<MPI_Errhandler> errhandler = MPI_ERRORS_ARE_FATAL;
  /// Its session, or the world model, has MPI_THREAD_MULTIPLE.
  bool has_threads = false;
  /// Set if some accesses go as messages.
  std::optional<Standby> standby;

  // What the predefined attributes point to.
  MPI_Aint own_size = 0;
  int own_unit = 1;
  int flavor = 0;

  /// For the next two.
  std::mutex mutex;
  /// In the epoch of MPI_Win_post: the origins that have yet to complete.
  std::optional<std::vector<int>> exposed_to;
  Hints hints;
};

extern constinit Table<MPI_Win, std::unique_ptr<Window>> windows;

/// For MPI_Finalize, before the worker ends.
void close_windows();

}  // namespace halyard::mpi

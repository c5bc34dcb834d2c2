// User-level failure mitigation (ULFM).

#include <algorithm>

#include "mpi/communicators/processes.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/request.hpp"

namespace halyard::mpi {

Fault interruption_in(const Comm& comm, int error_class) {
  const std::vector<int> failed = comm.native.failed_ranks();
  return {error_class, concat(failed.empty() ? "a rank" : concat("rank ", failed.back()),
                              " has failed, and a receive from any source cannot wait until "
                              "MPIX_Comm_ack_failed has acknowledged that")};
}

namespace {

/// Each group of an inter-communicator has one half of the agreed value, and reads the other.
struct Agreeing {
  using Result = Agreed;

  static bool has_peer() { return true; }

  [[nodiscard]] detail::AgreeDescriptor prepare() const {
    const std::uint64_t cleared = ~static_cast<std::uint32_t>(*flag);
    const bool is_upper = comm.is_inter() && comm.first_peer == 0;
    return {.target = comm.target, .value = ~(cleared << (is_upper ? 32U : 0U)), .options = {}};
  }

  void finish(const detail::RequestOf<Result>& request, MPI_Status* /*status*/) const {
    check(request.error);
    const Agreed& agreed = request.result;
    *flag = static_cast<int>(agreed.value >> (comm.first_peer != 0 ? 32U : 0U));
    if (!agreed.has_new_failures) return;
    fail(MPIX_ERR_PROC_FAILED, "the agreement did without ", agreed.failed_ranks.size(),
         " of the ranks, such as rank ", agreed.failed_ranks.front(),
         ", and not all others had acknowledged that");
  }

  static FinalizePolicy finalize_policy() { return FinalizePolicy::nothing; }

  Comm& comm;
  int* flag;
};

constexpr auto agreeing = [](MPI_Comm comm, int* flag) {
  return Agreeing{comm_of(comm), &at(flag)};
};
constexpr auto Comm_agree = blocking<agreeing>;
constexpr auto Comm_iagree = nonblocking<agreeing>;

void Comm_revoke(MPI_Comm comm) { comm_of(comm).native.revoke(); }

void Comm_shrink(MPI_Comm comm, MPI_Comm* made) {
  at(made) = MPI_COMM_NULL;
  *made = shrink(comm_of(comm));
}

// Polls, because a program may ask in a loop until the news comes.
Comm& with_latest_news(MPI_Comm handle) {
  Comm& comm = comm_of(handle);
  detail::poll(*comm.target);
  return comm;
}

void Comm_is_revoked(MPI_Comm comm, int* flag) {
  put_flag(flag, with_latest_news(comm).native.is_revoked());
}

MPI_Group first_failed(const Comm& comm, std::size_t most) {
  std::vector<int> ranks = comm.native.failed_ranks();
  ranks.resize(std::min(most, ranks.size()));
  const std::vector<int> processes = processes_in(comm.native, *comm.place);
  for (int& rank : ranks) rank = processes[static_cast<std::size_t>(rank)];
  return make_group(std::move(ranks), comm.session);
}

void Comm_get_failed(MPI_Comm comm, MPI_Group* group) {
  MPI_Group& made = at(group);
  made = first_failed(with_latest_news(comm), SIZE_MAX);
}

void Comm_ack_failed(MPI_Comm comm, int most, int* acknowledged) {
  int& count = at(acknowledged);
  checked_count(most, "the number to acknowledge", MPI_ERR_ARG);
  count = static_cast<int>(
      with_latest_news(comm).native.acknowledge_failures(static_cast<std::size_t>(most)));
}

void Comm_failure_ack(MPI_Comm comm) { with_latest_news(comm).native.acknowledge_failures(); }

void Comm_failure_get_acked(MPI_Comm handle, MPI_Group* group) {
  MPI_Group& made = at(group);
  Comm& comm = comm_of(handle);
  made = first_failed(comm, comm.native.acknowledge_failures(0));
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPIX_RECOVERY(HALYARD_MPIX_ENTER)

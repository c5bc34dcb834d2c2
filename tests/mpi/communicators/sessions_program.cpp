// usage: mpi_sessions STEPS
// Each letter is a step: `s` opens a session and works in it, `e` ends the last one, and `I` and
// `F` are MPI_Init and MPI_Finalize.

#include <mpi.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <source_location>
#include <string_view>
#include <vector>

namespace {

void require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << "line " << where.line() << " has failed\n";
  std::abort();
}

int count_ranks(MPI_Comm comm) {
  int count = 1;
  require(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
  return count;
}

int size_of_part_in(MPI_Comm comm, const char* set) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_pset_name", set);
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split_type(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
  const int size = count_ranks(part);
  MPI_Comm_free(&part);
  MPI_Info_free(&info);
  return size;
}

void bridge_rank_0_to_the_rest(MPI_Group all, int rank, int size) {
  const int zero = 0;
  MPI_Group first = MPI_GROUP_NULL;
  MPI_Group rest = MPI_GROUP_NULL;
  MPI_Group_incl(all, 1, &zero, &first);
  MPI_Group_excl(all, 1, &zero, &rest);
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Intercomm_create_from_groups(rank == 0 ? first : rest, 0, rank == 0 ? rest : first, 0, "both",
                                   MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
  int remote = 0;
  MPI_Allreduce(&size, &remote, 1, MPI_INT, MPI_SUM, inter);
  require(remote == size * (rank == 0 ? size - 1 : 1));
  MPI_Comm_disconnect(&inter);
  MPI_Group_free(&first);
  MPI_Group_free(&rest);
}

void work_in(MPI_Session session) {
  std::array<char, MPI_MAX_PSET_NAME_LEN> name{};
  int room = MPI_MAX_PSET_NAME_LEN;
  MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &room, name.data());
  require(name.data() == std::string_view{"mpi://WORLD"} && room == 12);
  MPI_Group all = MPI_GROUP_NULL;
  require(MPI_Group_from_session_pset(session, "mpi://none", &all) == MPI_ERR_ARG);
  MPI_Group_from_session_pset(session, name.data(), &all);
  MPI_Comm comm = MPI_COMM_NULL;
  require(MPI_Comm_create_from_group(all, nullptr, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm) ==
          MPI_ERR_ARG);
  MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
  int rank = -1;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Group_size(all, &size);
  require(count_ranks(comm) == size);
  require(size_of_part_in(comm, "mpi://world") == size && size_of_part_in(comm, "mpi://SELF") == 1);
  if (size > 1) bridge_rank_0_to_the_rest(all, rank, size);
  MPI_Comm_disconnect(&comm);
  MPI_Group_free(&all);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): that fails the test
int main(int argc, char** argv) {
  std::vector<MPI_Session> open;
  bool has_initialized = false;
  bool has_finalized = false;
  for (const char step : std::string_view{argc > 1 ? argv[1] : "?"}) {
    if (step == 's') {
      require(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &open.emplace_back()) == 0);
    } else if (step == 'e') {
      require(MPI_Session_finalize(&open.back()) == 0 && open.back() == MPI_SESSION_NULL);
      open.pop_back();
    } else if (step == 'I') {
      has_initialized = MPI_Init(&argc, &argv) == 0;
    } else {
      require(step == 'F' && count_ranks(MPI_COMM_WORLD) > 0);
      has_finalized = MPI_Finalize() == 0;
    }
    for (MPI_Session session : open) work_in(session);
    int flag = -1;
    require(MPI_Initialized(&flag) == 0 && (flag == 1) == has_initialized);
    require(MPI_Finalized(&flag) == 0 && (flag == 1) == has_finalized);
  }
}

// The small functions that only ask, convert or note something.

#include <unistd.h>

#include <array>
#include <string>

#include "mpi/harness.hpp"

namespace test {
namespace {

MPI_CASE(the_library_tells_its_versions_and_its_host) {
  int version = -1;
  int subversion = -1;
  MPI_Get_version(&version, &subversion);
  EXPECT(version == MPI_VERSION && subversion == MPI_SUBVERSION);
  MPI_Abi_get_version(&version, &subversion);
#ifdef MPI_ABI_VERSION
  EXPECT(version == MPI_ABI_VERSION && subversion == MPI_ABI_SUBVERSION);
#else
  EXPECT(version == -1 && subversion == -1);
#endif

  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = -1;
  MPI_Get_processor_name(name.data(), &length);
  ::gethostname(host.data(), host.size() - 1);
  EXPECT(std::string(name.data(), static_cast<std::size_t>(length)) == host.data());

  int level = -1;
  MPI_Query_thread(&level);
  EXPECT(level == MPI_THREAD_MULTIPLE);
}

MPI_CASE(an_info_value_is_cut_to_the_room_that_it_is_given) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Abi_get_info(&info);
  std::array<char, 8> value{};
  int found = 0;
  MPI_Info_get(info, "mpi_aint_size", 7, value.data(), &found);
  EXPECT(found != 0 && value.data() == std::to_string(sizeof(MPI_Aint)));
  MPI_Info_free(&info);

  MPI_Info_create_env(0, nullptr, &info);
  MPI_Info_set(info, "colour", "purple");
  int length = -1;
  MPI_Info_get_valuelen(info, "colour", &length, &found);
  EXPECT(found != 0 && length == 6);
  int room = 4;
  MPI_Info_get_string(info, "colour", &room, value.data(), &found);
  EXPECT(found != 0 && room == 7 && value.data() == std::string{"pur"});
  MPI_Info_get_valuelen(info, "shape", &length, &found);
  EXPECT(found == 0 && length == 6);

  MPI_Comm_set_info(MPI_COMM_WORLD, info);
  MPI_Info_free(&info);
  MPI_Comm_get_info(MPI_COMM_WORLD, &info);
  MPI_Info_get_valuelen(info, "colour", &length, &found);
  EXPECT(found == 0);
  MPI_Info_free(&info);
}

MPI_CASE(groups_compare_by_members_and_order) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  const auto compared_with = [&](const Ints& members) {
    MPI_Group other = MPI_GROUP_NULL;
    MPI_Group_incl(world, static_cast<int>(members.size()), members.data(), &other);
    int result = -1;
    MPI_Group_compare(world, other, &result);
    MPI_Group_free(&other);
    return result;
  };
  const Ints all = counting(ranks);
  EXPECT(compared_with(all) == MPI_IDENT);
  EXPECT(compared_with({all.rbegin(), all.rend()}) == (ranks == 1 ? MPI_IDENT : MPI_SIMILAR));
  EXPECT(compared_with({0}) == (ranks == 1 ? MPI_IDENT : MPI_UNEQUAL));
  MPI_Group_free(&world);
}

MPI_CASE(a_status_keeps_what_is_set_in_it) {
  MPI_Status status{};
  MPI_Status_set_source(&status, 3);
  MPI_Status_set_tag(&status, 4);
  MPI_Status_set_error(&status, MPI_ERR_TAG);
  MPI_Status_set_elements(&status, MPI_INT, 5);
  MPI_Status_set_cancelled(&status, 1);
  Ints got(4);
  MPI_Status_get_source(&status, got.data());
  MPI_Status_get_tag(&status, &got[1]);
  MPI_Status_get_error(&status, &got[2]);
  MPI_Test_cancelled(&status, &got[3]);
  EXPECT(got == Ints{3, 4, MPI_ERR_TAG, 1} && count_in(status) == 5);
}

MPI_CASE(sizes_and_addresses_add_up) {
  int size = -1;
  MPI_Datatype type = spaced_int();
  MPI_Pack_size(10, type, MPI_COMM_WORLD, &size);
  EXPECT(size == 10 * sizeof(int));
  MPI_Type_free(&type);

  MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 8, &type);
  MPI_Type_size(type, &size);
  EXPECT(size == 8);

  std::array<int, 4> values{};
  MPI_Aint first = 0;
  MPI_Aint last = 0;
  MPI_Get_address(values.data(), &first);
  MPI_Get_address(&values.back(), &last);
  EXPECT(MPI_Aint_diff(last, first) == 12 && MPI_Aint_add(first, 12) == last);
}

MPI_CASE(handles_come_back_from_their_integers) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Datatype type = spaced_int();
  EXPECT(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
  EXPECT(MPI_Comm_fromint(MPI_Comm_toint(MPI_COMM_SELF)) == MPI_COMM_SELF);
  EXPECT(MPI_Type_fromint(MPI_Type_toint(type)) == type);
  EXPECT(MPI_Op_fromint(MPI_Op_toint(MPI_SUM)) == MPI_SUM);

  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_get_errhandler(comm, &handler);
  EXPECT(handler == MPI_ERRORS_RETURN);
  MPI_Type_free(&type);
  MPI_Comm_free(&comm);
}

MPI_CASE(asking_for_any_status_leaves_the_requests_as_they_are) {
  Ints got(2, -1);
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(got.data(), 1, MPI_INT, previous(), 0, MPI_COMM_WORLD, requests.data());
  MPI_Irecv(&got[1], 1, MPI_INT, previous(), 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Send(&rank, 1, MPI_INT, next(), 1, MPI_COMM_WORLD);
  int index = -1;
  MPI_Status status{};
  for (int done = 0; done == 0;)
    MPI_Request_get_status_any(2, requests.data(), &index, &done, &status);
  EXPECT(index == 1 && status.MPI_TAG == 1 && requests[1] != MPI_REQUEST_NULL);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(&rank, 1, MPI_INT, next(), 0, MPI_COMM_WORLD);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT(got == Ints(2, previous()));
}

MPI_CASE(a_window_tells_its_group_its_hints_and_its_handler) {
  int* own = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&own), &window);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Win_get_group(window, &group);
  int member = -1;
  MPI_Group_rank(group, &member);
  EXPECT(member == rank);
  MPI_Group_free(&group);

  MPI_Info info = MPI_INFO_NULL;
  MPI_Win_get_info(window, &info);
  std::array<char, 8> value{};
  int found = 0;
  MPI_Info_get(info, "alloc_shared_noncontig", 7, value.data(), &found);
  EXPECT(found != 0 && value.data() == std::string{"false"});
  MPI_Win_set_info(window, info);
  MPI_Info_free(&info);

  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  MPI_Win_get_errhandler(window, &handler);
  EXPECT(handler == MPI_ERRORS_RETURN);
  MPI_Win_lock_all(0, window);
  EXPECT(MPI_Win_flush_local(next(), window) == MPI_SUCCESS);
  MPI_Win_unlock_all(window);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_flush_local(next(), window));
  MPI_Win_free(&window);
}

}  // namespace
}  // namespace test

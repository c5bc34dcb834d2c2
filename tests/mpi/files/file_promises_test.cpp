// What Halyard promises of files beyond the standard, or what other libraries lack. It needs 3
// ranks.

#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <iostream>
#include <tuple>

#include "mpi/files/scratch_file.hpp"

namespace test {
namespace {

MPI_CASE_ON_ITS_OWN(a_full_disk_is_an_error_on_all_ranks) {
  MPI_File file = MPI_FILE_NULL;
  EXPECT_OK(MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
  EXPECT_ERROR(MPI_ERR_NO_SPACE, MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPI_ERR_NO_SPACE,
               MPI_File_write_all(file, &rank, rank == 1 ? 1 : 0, MPI_INT, MPI_STATUS_IGNORE));
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_OK(MPI_File_iwrite_all(file, &rank, 1, MPI_INT, &request));
  EXPECT_ERROR(MPI_ERR_NO_SPACE, MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_File_close(&file));
}

MPI_CASE_ON_ITS_OWN(a_size_limit_is_an_error_and_no_signal) {
  constexpr int count = 100000;
  const ScratchFile file;
  file.view_ints(rank, ranks);
  const Ints own = every(ranks, rank, count);
  // This also makes the job's shared memory, to which the limit would apply too.
  EXPECT_OK(MPI_File_write_at_all(file, 0, own.data(), count, MPI_INT, MPI_STATUS_IGNORE));
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit low{1000, before.rlim_max};
  if (rank == 0) ::setrlimit(RLIMIT_FSIZE, &low);
  EXPECT_ERROR(MPI_ERR_QUOTA, MPI_File_set_size(file, 1 << 30));
  EXPECT_ERROR(MPI_ERR_QUOTA,
               MPI_File_write_at_all(file, 0, own.data(), count, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_ERROR(rank == 0 ? MPI_ERR_QUOTA : MPI_SUCCESS,
               MPI_File_write_at(file, 0, own.data(), count, MPI_INT, MPI_STATUS_IGNORE));
  ::setrlimit(RLIMIT_FSIZE, &before);
  EXPECT(file.contents() == counting(count * ranks));
}

MPI_CASE_ON_ITS_OWN(one_ranks_bad_argument_fails_a_files_collective) {
  const ScratchFile file;
  const int bad = rank == 1 ? -1 : 1;
  MPI_File other = MPI_FILE_NULL;
  EXPECT_ERROR(MPI_ERR_NO_SUCH_FILE,
               MPI_File_open(MPI_COMM_WORLD, rank == 1 ? "none" : file.name.c_str(),
                             MPI_MODE_RDONLY, MPI_INFO_NULL, &other));
  EXPECT_ERROR(MPI_ERR_ARG,
               MPI_File_set_view(file, bad, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
  EXPECT_ERROR(MPI_ERR_ARG, MPI_File_set_size(file, bad));
  EXPECT_ERROR(MPI_ERR_NOT_SAME, MPI_File_set_size(file, rank));
  EXPECT_ERROR(MPI_ERR_NOT_SAME, rank == 0 ? MPI_File_sync(file) : MPI_File_set_size(file, 0));
  EXPECT_ERROR(MPI_ERR_COUNT, MPI_File_write_all(file, &rank, bad, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPI_ERR_COUNT, MPI_File_write_ordered(file, &rank, bad, MPI_INT, MPI_STATUS_IGNORE));
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = MPI_File_iwrite_all(file, &rank, bad, MPI_INT, &request);
  EXPECT_ERROR(MPI_ERR_COUNT, rank == 1 ? code : MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT(file.contents() == counting(ranks));
}

std::string hint_of(MPI_Info info, const char* key) {
  std::array<char, MPI_MAX_INFO_VAL> value{};
  int room = MPI_MAX_INFO_VAL;
  int is_set = 0;
  MPI_Info_get_string(info, key, &room, value.data(), &is_set);
  return value.data();
}

MPI_CASE_ON_ITS_OWN(hints_count_as_people_type_them) {
  const ErrorsReturn errors;
  MPI_Info given = MPI_INFO_NULL;
  MPI_Info_create(&given);
  MPI_Info_set(given, " Collective_Buffering", "FALSE ");
  MPI_Info_set(given, "cb_buffer_size", "\t1000 ");
  MPI_Info_set(given, "thread_level", " mpi_thread_funneled");
  MPI_Info_set(given, "mpi_hw_resource_type", "MPI_Shared_Memory ");
  MPI_Info_set(given, "mpi_minimum_memory_alignment", "4k");
  EXPECT(hint_of(given, "cb_buffer_size") == "\t1000 " && hint_of(given, "THREAD_LEVEL").empty());

  const ScratchFile file;
  MPI_File_set_info(file, given);
  MPI_Info_set(given, "cb_buffer_size", "16M");
  for (int i = 0; i < 2; ++i) EXPECT_OK(MPI_File_set_info(file, given));
  MPI_Info used = MPI_INFO_NULL;
  MPI_File_get_info(file, &used);
  EXPECT(hint_of(used, "collective_buffering") == "false" &&
         hint_of(used, "cb_buffer_size") == "1000");
  MPI_Info_free(&used);

  MPI_Session session = MPI_SESSION_NULL;
  EXPECT_OK(MPI_Session_init(given, MPI_ERRORS_RETURN, &session));
  MPI_Session_get_info(session, &used);
  EXPECT(hint_of(used, "thread_level") == "MPI_THREAD_FUNNELED");
  MPI_Info_free(&used);
  MPI_Session_finalize(&session);

  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, given, &host);
  EXPECT_OK(MPI_Comm_free(&host));
  MPI_Info_set(given, "file_perm", "rw-------");
  MPI_File other = MPI_FILE_NULL;
  EXPECT_ERROR(MPI_ERR_INFO_VALUE, MPI_File_open(MPI_COMM_WORLD, file.name.c_str(),
                                                 MPI_MODE_RDWR | MPI_MODE_CREATE, given, &other));
  void* memory = nullptr;
  EXPECT_ERROR(MPI_ERR_INFO_VALUE, MPI_Alloc_mem(1, given, static_cast<void*>(&memory)));
  MPI_Info_free(&given);
}

long reads_and_writes_so_far() {
  std::ifstream counters{"/proc/self/io"};
  std::string name;
  long total = 0;
  for (long value = 0; counters >> name >> value;) total += name.starts_with("sysc") ? value : 0;
  return total;
}

MPI_CASE_ON_ITS_OWN(fine_views_take_few_system_calls) {
  constexpr int count = 100000;
  const ScratchFile file;
  file.view_ints(rank, ranks);
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "cb_buffer_size", "50001");  // Many rounds, whose stripes cut through ints.
  MPI_File_set_info(file, info);
  MPI_Info_free(&info);
  const Ints own = every(ranks, rank, count);
  Ints got(count + 50, -1);
  MPI_Status status;
  const long before = reads_and_writes_so_far();
  EXPECT_OK(MPI_File_write_at_all(file, 0, own.data(), count, MPI_INT, &status));
  EXPECT_OK(MPI_File_read_at_all(file, 0, got.data(), count + 50, MPI_INT, &status));
  EXPECT(before > 0 && reads_and_writes_so_far() - before < count / 100);
  EXPECT(count_in(status) == count && got[count] == -1);
  got.resize(count);
  EXPECT(got == own && file.contents() == counting(count * ranks));
}

MPI_CASE_ON_ITS_OWN(writers_spare_the_bytes_between_their_own) {
  constexpr int count = 20000;
  const ScratchFile file;
  file.view_ints(rank, ranks + 1);
  // The collective leaves gaps, which rank 0 fills at the same time through another handle.
  MPI_Request request = MPI_REQUEST_NULL;
  const Ints own = every(ranks + 1, rank, count);
  EXPECT_OK(MPI_File_iwrite_all(file, own.data(), count, MPI_INT, &request));
  if (rank == 0) {
    MPI_File alone = MPI_FILE_NULL;
    EXPECT_OK(
        MPI_File_open(MPI_COMM_SELF, file.name.c_str(), MPI_MODE_WRONLY, MPI_INFO_NULL, &alone));
    for (const int value : every(ranks + 1, ranks, count))
      EXPECT_OK(
          MPI_File_write_at(alone, MPI_Offset{4} * value, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_OK(MPI_File_close(&alone));
  }
  EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT(file.contents() == counting(count * (ranks + 1)));
}

MPI_CASE_ON_ITS_OWN(a_huge_view_is_not_flattened) {
  constexpr MPI_Count blocks = MPI_Count{1} << 40;
  const ScratchFile file;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector_c(blocks, 1, ranks, MPI_INT, &type);
  EXPECT_OK(MPI_File_set_view(file, MPI_Offset{4} * rank, MPI_INT, committed(type), "native",
                              MPI_INFO_NULL));
  MPI_Type_free(&type);
  MPI_Offset byte = 0;
  MPI_File_get_byte_offset(file, blocks - 1, &byte);
  EXPECT(byte == 4 * (rank + ((blocks - 1) * ranks)));
  EXPECT_OK(
      MPI_File_write_all(file, every(ranks, rank, 99).data(), 99, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT(file.contents() == counting(99 * ranks));

  // Runs this far apart are not worth an exchange for each.
  constexpr int far = 1 << 22;
  file.view_ints(rank, far);
  const Ints own = counting(40, rank);
  Ints got(own.size());
  EXPECT_OK(MPI_File_write_at_all(file, 0, own.data(), 40, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_File_read_at_all(file, 0, got.data(), 40, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT(got == own);
}

MPI_CASE_ON_ITS_OWN(a_nonblocking_file_collective_waits_for_nobody) {
  const ScratchFile file;
  file.view_ints(rank, ranks);
  const Ints own = every(ranks, rank, 201);
  std::array<MPI_Request, 3> requests{};
  // Each rank starts only when the previous one has, and has ended an independent access.
  if (rank != 0) MPI_Recv(nullptr, 0, MPI_INT, previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_OK(MPI_File_iwrite_all(file, own.data(), 100, MPI_INT, requests.data()));
  EXPECT_OK(MPI_File_iwrite_all(file, &own[100], 100, MPI_INT, &requests[1]));
  EXPECT_OK(MPI_File_iwrite(file, &own[200], 1, MPI_INT, &requests[2]));
  EXPECT_OK(MPI_Wait(&requests[2], MPI_STATUS_IGNORE));
  if (next() != 0) MPI_Send(nullptr, 0, MPI_INT, next(), 0, MPI_COMM_WORLD);
  int index = -1;
  EXPECT_OK(MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT(file.contents() == counting(201 * ranks));
}

// A representation that has each int as 8 bytes.
template <bool reads>
int convert_wide_ints(void* buffer, MPI_Datatype /*type*/, int count, void* stored,
                      MPI_Offset first, void* /*state*/) {
  int* const own = static_cast<int*>(buffer) + first;
  auto* const wide = static_cast<std::int64_t*>(stored);
  for (int i = 0; i < count; ++i) {
    if (reads) own[i] = static_cast<int>(wide[i]);
    if (own[i] < 0) return MPI_ERR_OTHER;
    wide[i] = own[i];
  }
  return MPI_SUCCESS;
}

MPI_CASE_ON_ITS_OWN(a_programs_representation_converts) {
  const auto enrol = [] {
    const auto extent_of = [](MPI_Datatype type, MPI_Aint* extent, void*) -> int {
      *extent = 8;
      return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
    };
    return MPI_Register_datarep("wide", convert_wide_ints<true>, convert_wide_ints<false>,
                                extent_of, nullptr);
  };
  EXPECT_OK(enrol());
  EXPECT_ERROR(MPI_ERR_DUP_DATAREP, enrol());
  const ScratchFile file;
  EXPECT_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "wide", MPI_INFO_NULL));
  MPI_Status status;
  EXPECT_OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, &status));
  EXPECT(count_in(status) == 1);
  Ints got(4, -1);
  EXPECT_ERROR(MPI_ERR_CONVERSION, MPI_File_write(file, got.data(), 1, MPI_INT, &status));
  EXPECT_OK(MPI_File_read_at(file, 0, got.data(), 4, MPI_INT, &status));
  EXPECT(count_in(status) == 3 && got == Ints{0, 1, 2, -1});
  EXPECT(file.contents() == Ints{0, 0, 1, 0, 2, 0});
}

MPI_CASE_ON_ITS_OWN(external32_scales_a_view) {
  const ScratchFile file;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  const int one = 1;
  MPI_Type_create_subarray(1, &ranks, &one, &rank, MPI_ORDER_C, MPI_LONG, &type);
  EXPECT_OK(MPI_File_set_view(file, 0, MPI_LONG, committed(type), "external32", MPI_INFO_NULL));
  MPI_Aint extent = 0;
  MPI_File_get_type_extent(file, type, &extent);
  EXPECT(extent == 12);
  MPI_Type_free(&type);
  const std::array<long, 2> own{rank, -1};
  std::array<long, 2> got{};
  EXPECT_OK(MPI_File_write_all(file, own.data(), 2, MPI_LONG, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_File_read_at(file, 0, got.data(), 2, MPI_LONG, MPI_STATUS_IGNORE));
  EXPECT(got == own && file.contents() == Ints{0, 1 << 24, 2 << 24, -1, -1, -1});
}

MPI_CASE_ON_ITS_OWN(a_death_fails_a_files_collectives) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  ScratchFile file;
  // The victim goes only when the others have left the last collective that needs it.
  if (rank != 0) MPI_Ssend(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
  for (int other = 1; rank == 0 && other < ranks; ++other)
    MPI_Recv(nullptr, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 0) std::ignore = std::raise(SIGKILL);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_OK(MPI_File_iwrite_all(file, &rank, 1, MPI_INT, &request));
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED,
               MPI_File_write_all(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_File_write_at(file, 0, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_File_close(&file.handle));
  EXPECT(file.handle == MPI_FILE_NULL && ::access(file.name.c_str(), F_OK) != 0);
  std::cout << "survived\n" << std::flush;
}

}  // namespace
}  // namespace test

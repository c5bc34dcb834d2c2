#include <algorithm>
#include <array>

#include "mpi/files/scratch_file.hpp"

namespace test {
namespace {

MPI_CASE(modes_decide_whether_a_file_opens) {
  const std::string name = scratch_name();
  MPI_File file = MPI_FILE_NULL;
  const auto open = [&](int mode) {
    return MPI_File_open(MPI_COMM_WORLD, name.c_str(), mode, MPI_INFO_NULL, &file);
  };
  EXPECT_ERROR(MPI_ERR_NO_SUCH_FILE, open(MPI_MODE_RDONLY));
  EXPECT_ERROR(MPI_ERR_AMODE, open(MPI_MODE_RDONLY | MPI_MODE_CREATE));
  constexpr int fresh = MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL;
  EXPECT_OK(open(fresh));
  EXPECT_OK(MPI_File_set_size(file, 10));
  EXPECT_OK(MPI_File_preallocate(file, 12));
  int value = 0;
  EXPECT_ERROR(MPI_ERR_ACCESS, MPI_File_read(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_File_close(&file));
  EXPECT(file == MPI_FILE_NULL);

  EXPECT_OK(open(MPI_MODE_RDONLY | MPI_MODE_APPEND));
  MPI_Offset position = 0;
  MPI_File_get_position(file, &position);
  EXPECT(position == 12);
  EXPECT_ERROR(MPI_ERR_READ_ONLY, MPI_File_write(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_File_close(&file));
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) return;
  EXPECT_OK(MPI_File_delete(name.c_str(), MPI_INFO_NULL));
  EXPECT_ERROR(MPI_ERR_NO_SUCH_FILE, MPI_File_delete(name.c_str(), MPI_INFO_NULL));
}

// MPICH 5.0 gives the other ranks an error code that is valid only on rank 0.
MPI_CASE_ON_ITS_OWN(all_ranks_hear_that_a_file_exists) {
  const std::string name = scratch_name();
  const auto create = [&](MPI_File* file) {
    return MPI_File_open(
        MPI_COMM_WORLD, name.c_str(),
        MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
        file);
  };
  MPI_File first = MPI_FILE_NULL;
  MPI_File second = MPI_FILE_NULL;
  EXPECT_OK(create(&first));
  EXPECT_ERROR(MPI_ERR_FILE_EXISTS, create(&second));
  EXPECT_OK(MPI_File_close(&first));
}

MPI_CASE(interleaved_views_make_one_file) {
  constexpr int part = 5000;
  const ScratchFile file;
  file.view_ints(rank, ranks);
  const Ints own = every(ranks, rank, 4 * part);
  MPI_Status status;
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_OK(MPI_File_write_all(file, own.data(), part, MPI_INT, &status));
  EXPECT(count_in(status) == part);
  EXPECT_OK(MPI_File_iwrite_all(file, &own[part], part, MPI_INT, &request));
  EXPECT_OK(MPI_Wait(&request, &status));
  EXPECT_OK(MPI_File_write_all_begin(file, &own[2UL * part], part, MPI_INT));
  EXPECT_OK(MPI_File_write_all_end(file, &own[2UL * part], &status));
  EXPECT_OK(MPI_File_iwrite(file, &own[3UL * part], part, MPI_INT, &request));
  EXPECT_OK(MPI_Wait(&request, &status));
  EXPECT(count_in(status) == part);
  EXPECT(file.contents() == counting(4 * part * ranks));

  file.view_ints(next(), ranks);
  MPI_Datatype type = spaced_int();
  Ints got(2UL * part, -1);
  EXPECT_OK(MPI_File_read_at_all(file, 7, got.data(), part, type, &status));
  EXPECT(got == spaced(every(ranks, next() + (7 * ranks), part)));
  EXPECT_OK(MPI_File_iread_at_all(file, 9, got.data(), part, type, &request));
  EXPECT_OK(MPI_Wait(&request, &status));
  EXPECT(got == spaced(every(ranks, next() + (9 * ranks), part)));
  MPI_Type_free(&type);
}

MPI_CASE(a_pointer_moves_through_the_gaps_of_a_view) {
  const ScratchFile file;
  if (rank == 0) MPI_File_write(file, counting(20).data(), 20, MPI_INT, MPI_STATUS_IGNORE);
  file.settle();
  // From int 2 on, this shows 0, 1, 3, 6 and 7 of every 8.
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_indexed(3, Ints{2, 1, 2}.data(), Ints{0, 3, 6}.data(), MPI_INT, &type);
  EXPECT_OK(MPI_File_set_view(file, 8, MPI_INT, committed(type), "native", MPI_INFO_NULL));
  MPI_Type_free(&type);
  const Ints shown{2, 3, 5, 8, 9, 10, 11, 13, 16, 17, 18, 19};
  for (int first = 0; first + 3 <= std::ssize(shown); ++first) {
    Ints got(3);
    MPI_Offset offset = 0;
    EXPECT_OK(MPI_File_seek(file, first, MPI_SEEK_SET));
    EXPECT_OK(MPI_File_read(file, got.data(), 3, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT(std::equal(got.begin(), got.end(), shown.begin() + first));
    MPI_File_get_position(file, &offset);
    EXPECT(offset == first + 3);
    MPI_File_get_byte_offset(file, first, &offset);
    EXPECT(offset == MPI_Offset{4} * got.front());
  }
  MPI_Offset end = 0;
  MPI_File_seek(file, 0, MPI_SEEK_END);
  MPI_File_get_position(file, &end);
  EXPECT(end == std::ssize(shown));
}

MPI_CASE(a_read_stops_at_the_end_of_the_file) {
  const ScratchFile file;
  if (rank == 0) MPI_File_write(file, counting(3).data(), 3, MPI_INT, MPI_STATUS_IGNORE);
  file.settle();
  Ints got(4, -1);
  MPI_Status status;
  EXPECT_OK(MPI_File_read_at(file, 4, got.data(), 4, MPI_INT, &status));
  EXPECT(count_in(status) == 2 && got == Ints{1, 2, -1, -1});
}

MPI_CASE(the_shared_pointer_gives_each_access_its_own_place) {
  constexpr int each = 20;
  const ScratchFile file;
  file.view_ints();
  for (const int value : counting(each, each * rank))
    EXPECT_OK(MPI_File_write_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
  MPI_Barrier(MPI_COMM_WORLD);
  const Ints last = counting(2, (each * ranks) + (2 * rank));
  EXPECT_OK(MPI_File_write_ordered(file, last.data(), 2, MPI_INT, MPI_STATUS_IGNORE));
  file.settle();
  MPI_Offset position = 0;
  MPI_File_get_position_shared(file, &position);
  EXPECT(position == MPI_Offset{each + 2} * ranks);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_OK(MPI_File_seek_shared(file, MPI_Offset{-2} * ranks, MPI_SEEK_CUR));
  Ints got(2);
  EXPECT_OK(MPI_File_read_ordered(file, got.data(), 2, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT(got == last);
  Ints all = file.contents();
  std::ranges::sort(all);
  EXPECT(all == counting((each + 2) * ranks));
}

MPI_CASE(an_atomic_access_is_seen_whole_or_not_at_all) {
  constexpr int count = 2000;
  const ScratchFile file;
  EXPECT_OK(MPI_File_set_atomicity(file, 1));
  file.view_ints(0, 2);
  for (int round = 0; round < 20; ++round) {
    Ints values(count, (round * ranks) + rank);
    EXPECT_OK(MPI_File_write_at(file, 0, values.data(), count, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_OK(MPI_File_read_at(file, 0, values.data(), count, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT(std::ranges::count(values, values.front()) == count);
  }
}

}  // namespace
}  // namespace test

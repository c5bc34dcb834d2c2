#pragma once

#include <unistd.h>

#include <string>

#include "mpi/harness.hpp"

namespace test {

/// A name that all ranks share, and no other job.
inline std::string scratch_name() {
  int id = ::getpid();
  MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return "scratch-" + std::to_string(id);
}

/// A new file of all ranks. Its errors are returned.
struct ScratchFile {
  ScratchFile() {
    EXPECT(MPI_File_open(MPI_COMM_WORLD, name.c_str(),
                         MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                         &handle) == MPI_SUCCESS);
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() {
    if (handle != MPI_FILE_NULL) EXPECT(MPI_File_close(&handle) == MPI_SUCCESS);
    if (rank == 0) ::unlink(name.c_str());
  }

  operator MPI_File() const { return handle; }

  /// Shows every `stride`th int from the int `first` on.
  void view_ints(int first = 0, int stride = 1) const {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_INT, 0, MPI_Aint{4} * stride, &type);
    EXPECT(MPI_File_set_view(handle, MPI_Offset{4} * first, MPI_INT, committed(type), "native",
                             MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_Type_free(&type);
  }

  /// Makes all ranks' writes visible to all.
  void settle() const {
    MPI_File_sync(handle);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(handle);
  }

  /// A collective, which resets the view.
  [[nodiscard]] Ints contents() const {
    settle();
    view_ints();
    MPI_Offset size = 0;
    MPI_File_get_size(handle, &size);
    Ints all(static_cast<std::size_t>(size) / sizeof(int));
    MPI_File_read_at(handle, 0, all.data(), static_cast<int>(all.size()), MPI_INT,
                     MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    return all;
  }

  std::string name = scratch_name();
  MPI_File handle = MPI_FILE_NULL;
};

/// The numbers of the ints that `view_ints(first, stride)` shows.
inline Ints every(int stride, int first, int count) {
  Ints values = counting(count);
  for (int& value : values) value = first + (value * stride);
  return values;
}

}  // namespace test

#define EXPECT_OK(...) EXPECT((__VA_ARGS__) == MPI_SUCCESS)

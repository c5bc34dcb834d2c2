#pragma once

#include "mpi/files/open_file.hpp"

namespace halyard::mpi {

/// One read or write: its checked arguments, and its data as the file has it.
class FileTransfer {
 public:
  /// Converts the data of a write, so the program's functions run on the thread that calls.
  FileTransfer(OpenFile& file, storage::Direction direction, const void* buffer, MPI_Count count,
               MPI_Datatype type);

  // One of these says where it starts.
  void place_at_offset(MPI_Offset offset);
  void place_at_own_pointer();
  void place_at_shared_pointer();
  /// A collective.
  void place_in_order();

  void run_alone();
  /// A collective, after which the ranks must agree on its outcome.
  void run_with_others();

  /// Gives the program the data of a read.
  void finish(MPI_Status* status);

 private:
  struct LetGo {
    void operator()(MPI_Datatype handle) const { let_go_of(handle); }
  };

  void place_at(MPI_Count position);
  [[nodiscard]] MPI_Count size() const { return std::ssize(bytes_); }
  [[nodiscard]] const Representation::Convert& conversion() const;

  OpenFile& file_;
  storage::Direction direction_;
  std::shared_ptr<const FileView> view_;
  Data data_;
  SharedType type_;
  /// The type as it lies in the file.
  SharedType stored_;
  /// A conversion function gets the handle, which the program may free before a read ends.
  std::unique_ptr<MPI_ABI_Datatype, LetGo> handle_;
  Buffer copy_;
  /// The program's own bytes if the file has the same, and otherwise `copy_`.
  std::span<std::byte> bytes_;
  storage::Access access_;
  bool is_atomic_;
  MPI_Count stripe_ = 0;
  MPI_Count moved_ = 0;
};

}  // namespace halyard::mpi

#pragma once

#include "mpi/files/representation.hpp"
#include "storage/access.hpp"

namespace halyard::mpi {

/// The bytes of a file that a rank sees: copies of the filetype, called tiles, from a displacement
/// on. A position counts those bytes, and an offset counts etypes.
class FileView {
 public:
  /// Throws for types that a view cannot have. Only for reading may a type cover a byte twice.
  FileView(MPI_Offset its_displacement, MPI_Datatype its_etype, MPI_Datatype its_filetype,
           const Representation& its_representation, bool is_writable);

  /// Throws for a negative offset.
  [[nodiscard]] MPI_Count position_of(MPI_Offset offset) const;
  [[nodiscard]] MPI_Offset offset_of(MPI_Count position) const { return position / unit_; }
  [[nodiscard]] bool is_empty() const { return tile_->size == 0; }
  /// Where in the file the byte at `position` lies.
  [[nodiscard]] MPI_Offset byte_at(MPI_Count position) const;
  /// The offset of the first etype that starts beyond a file of that size.
  [[nodiscard]] MPI_Offset end_of(MPI_Offset file_size) const;

  /// The access refers to this view. `position` and the data must lie within it.
  [[nodiscard]] storage::Access access(storage::Direction direction, MPI_Count position,
                                       std::span<std::byte> data) const;

  MPI_Offset displacement;
  SharedType etype;
  SharedType filetype;
  const Representation& representation;

 private:
  /// The part of the file that some tiles span. Throws if no file can have it.
  [[nodiscard]] Bounds bounds_of(MPI_Count first_tile, MPI_Count tiles) const;

  /// The filetype as it lies in the file.
  SharedType tile_;
  MPI_Count unit_ = 1;
  bool covers_bytes_twice_ = false;
};

}  // namespace halyard::mpi

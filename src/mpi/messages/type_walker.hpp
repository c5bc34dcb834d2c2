#pragma once

#include <boost/container/small_vector.hpp>

#include "memory/packer.hpp"
#include "mpi/datatypes/datatype.hpp"

namespace halyard::mpi {

/// Packs and unpacks elements in host memory. It remembers where it stopped, so that a payload in
/// chunks costs no more than in one go. No call may go beyond the elements' bytes.
class TypeWalker final : public Packer {
 public:
  /// `count` runs of `size` bytes that lie `stride` apart.
  struct Row {
    MPI_Aint address = 0;
    MPI_Count size = 0;
    MPI_Count count = 0;
    MPI_Aint stride = 0;
  };

  /// The type must outlive it, and the elements must not be empty.
  TypeWalker(const TypeMap& type, MPI_Aint address, MPI_Count count)
      : type_{type}, address_{address}, count_{count} {
    enter(type, address, count);
  }

  void pack(std::uint64_t offset, std::span<std::byte> to) override;
  void unpack(std::uint64_t offset, Bytes from) override;
  void list_long_runs(std::uint64_t offset, std::size_t size,
                      std::vector<ConstView>& runs) override;

 private:
  /// A place in the elements of one type of the tree.
  struct Level {
    const TypeMap* type = nullptr;
    MPI_Aint address = 0;
    MPI_Count elements_left = 0;
    /// Which of the type's `Blocks` comes next, and which block of those.
    std::size_t blocks = 0;
    MPI_Count block = 0;
  };

  void enter(const TypeMap& type, MPI_Aint address, MPI_Count count);
  void find_row();
  void seek(std::uint64_t offset);
  template <class Visit>
  void advance(std::uint64_t bytes, Visit visit);

  const TypeMap& type_;
  MPI_Aint address_;
  MPI_Count count_;
  boost::container::small_vector<Level, 8> levels_;
  /// The runs that come next, and how much of the first has been passed.
  Row row_;
  MPI_Count within_run_ = 0;
  std::uint64_t offset_ = 0;
};

}  // namespace halyard::mpi

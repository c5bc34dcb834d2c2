#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "communicator/one_sided/part.hpp"
#include "communicator/one_sided/update.hpp"

namespace halyard::communicator::one_sided {

/// The memory that a rank has attached to a window.
class AttachedPieces {
 public:
  /// False if it overlaps a piece.
  bool attach(ConstView memory);
  /// False if no piece starts there.
  bool detach(const void* start);
  /// `run` has an address as its offset. It may span pieces that follow each other.
  [[nodiscard]] bool cover(Extent run) const;

 private:
  /// The end of each piece, by its start.
  std::map<std::uint64_t, std::uint64_t> ends_;
  std::multiset<const void*> empty_;
};

/// This rank's part, as the ranks of other hosts reach it.
struct ServedPart {
  /// Takes the steps of a message, and appends their answers to `answers`. An origin that breaks
  /// the format gets too few.
  void serve(Bytes steps, std::string& answers) const;

  const WindowPart& part;
  /// Null unless the memory is attached.
  const AttachedPieces* attached = nullptr;
  detail::CustomCombine custom = nullptr;
};

/// Where `offset` lies, in a part on the path `memory`. Attached memory has no base.
inline std::byte* place_in(const WindowPart& part, std::uint64_t offset) {
  return std::bit_cast<std::byte*>(std::bit_cast<std::uintptr_t>(part.memory) + offset);
}

}  // namespace halyard::communicator::one_sided

#pragma once

#include <halyard/messaging/detail/request.hpp>
#include <mutex>
#include <vector>

#include "mpi/messages/data.hpp"

namespace halyard::mpi {

/// An access to a window from its start to its end, with the copies of the program's data.
struct WindowAccess {
  /// Unpacks what the access fetched, and throws its error. The request must be done. A flush and
  /// a wait may both call it, but only the first writes to the program's buffer.
  void settle() {
    check(request.error);
    if (!output.has_copy()) return;
    std::call_once(is_stored, [&] {
      if (!spread_output.empty()) pairs_in(spread_output).pack(output.view());
      output.store(fetched);
    });
  }

  /// MPI_SHORT_INT has a gap between its members, which it keeps in a window.
  static Data pairs_in(std::vector<std::byte>& spread) {
    const Datatype& pair = *datatypes[MPI_SHORT_INT];
    return Data::of(spread.data(), std::ssize(spread) / pair.extent(), MPI_SHORT_INT);
  }

  detail::RequestOf<void> request;
  Packed input;
  Packed output;
  std::size_t fetched = 0;
  /// About how much memory it takes, with its copies and its list of runs.
  std::size_t held_bytes = sizeof(WindowAccess);
  std::vector<std::byte> spread_input;
  std::vector<std::byte> spread_output;
  std::once_flag is_stored;
};

}  // namespace halyard::mpi

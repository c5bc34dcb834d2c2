#pragma once

#include <string>
#include <vector>

#include "job/address_book.hpp"
#include "progress/poller.hpp"

namespace halyard::job {

struct NoteParcel {
  /// With the addresses of the rank's port for notes.
  Contact contact;
  std::string bytes;
  int node = 0;
};

/// Blocks until each receiver's kernel has its note, or the receiver has gone. Throws the last
/// failure to reach a node that was silent for `patience`.
void deliver_notes(std::vector<NoteParcel> parcels, Clock::duration patience);

}  // namespace halyard::job

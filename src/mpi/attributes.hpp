#pragma once

#include <mpi.h>

#include <string>
#include <utility>
#include <vector>

namespace halyard::mpi {

/// What a program attaches to a communicator, a datatype or a window.
struct Attachments {
  std::string name{};
  /// Keys and values, oldest first.
  std::vector<std::pair<int, void*>> attributes{};
};

// These run the copy or delete callback of each attribute's key.
template <class Handle>
void copy_attributes(Handle from, Attachments& to);
template <class Handle>
void delete_attributes(Handle owner);

}  // namespace halyard::mpi

#pragma once

#include <map>
#include <optional>
#include <vector>

#include "job/directory.hpp"
#include "net/locality.hpp"

namespace halyard::job {

/// How this process reaches another rank.
struct Contact {
  /// In the order to try them.
  std::vector<SocketAddress> addresses;
  Ports ports;
};

/// Works out a rank's addresses when they are needed, since most ranks of a large job never talk.
struct AddressBook {
  static SocketAddress local_address(std::uint64_t name);

  [[nodiscard]] Contact contact(int rank) const;
  /// For a rank of another node: the same, with the addresses of its port for notes.
  [[nodiscard]] Contact contact_for_notes(int rank) const;

  Directory directory;
  /// The ranks that share this one's loopback, with the name of their local socket if it is used.
  std::map<int, std::optional<std::uint64_t>> nearby;
  /// Empty if all ranks are nearby.
  std::optional<OwnAddresses> own_addresses;
};

}  // namespace halyard::job

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "bootstrap/environment.hpp"
#include "bootstrap/roll.hpp"
#include "core/key.hpp"
#include "net/address.hpp"
#include "net/psk.hpp"

// Ranks that have no store meet at an address of rank 0. One rank of each host, its talker, calls
// there for all of them. Rank 0 keeps a few talkers and sends the rest on to those, so they form a
// tree. There is no secret channel either, so ranks of other hosts prove the user's key.
namespace halyard::bootstrap {

/// Where and as whom a process meets the others.
struct Meeting {
  /// Throws `launcher_failure` if a variable is missing or wrong.
  static Meeting of_torchrun(const Environment& variables);

  [[nodiscard]] std::string where() const;
  /// For the end of a timeout's message: why ranks that all run may not find each other.
  [[nodiscard]] std::string_view advice() const;
  /// For `name_beside`.
  [[nodiscard]] std::string_view local_purpose() const;
  /// Read anew each time, because the user may have just copied the key file here.
  [[nodiscard]] Psk psk() const;

  int size = 1;
  Attempt attempt;
  /// Names the job, which keeps out the ranks of others.
  std::string job{};
  HostAndPort address{};
  /// The TCP port of that number is another program's. So rank 0 listens at any, and tells which at
  /// the UDP port of that number.
  bool is_port_borrowed = false;
  /// Empty in a job of one rank.
  std::optional<DefaultKey> key{};
};

/// The talkers that rank 0, or another talker, takes as its children.
inline constexpr int kTalkersPerParent = 8;

/// For rank 0 (`master.cpp`) and for the others (`follower.cpp`). They return once all have come.
std::unique_ptr<Exchange> hold_meeting(const Meeting& meeting, Deadline deadline);
std::unique_ptr<Exchange> attend_meeting(const Meeting& meeting, const Network& network,
                                         Deadline deadline);

}  // namespace halyard::bootstrap

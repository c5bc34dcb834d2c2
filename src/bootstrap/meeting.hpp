#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "bootstrap/environment.hpp"
#include "bootstrap/roll.hpp"
#include "bootstrap/venue.hpp"
#include "core/key.hpp"
#include "net/address.hpp"
#include "net/psk.hpp"
#include "net/socket.hpp"

// Ranks that have no launcher's store meet at an address of rank 0. One rank of each host, its
// talker, calls there for all of them. Rank 0 keeps a few talkers and sends the rest on to those,
// so they form a tree. There is no secret channel either, so ranks of other hosts prove a key.
namespace halyard::bootstrap {

/// Where and as whom a process meets the others.
struct Meeting {
  /// Throws `launcher_failure` if a variable is missing or wrong.
  static Meeting of_torchrun(const Environment& variables);
  /// The default key stands for the user's, which this finds by the environment.
  static Meeting at(HostAndPort address, int rank, int size, const Key& key, std::string_view name);
  /// The default key stands for the venue's secret.
  static Meeting at(const Venue& venue, int rank, int size, const Key& key);

  [[nodiscard]] std::string where() const;
  /// For the end of a timeout's message: why ranks that all run may not find each other.
  [[nodiscard]] std::string_view advice() const;
  /// For `name_beside`.
  [[nodiscard]] std::string_view local_purpose() const;
  /// Read anew each time, because the user may have just copied the key file here.
  [[nodiscard]] Psk psk() const;

  int size = 1;
  Attempt attempt{};
  /// Names the job, which keeps out the ranks of others.
  std::string job{};
  HostAndPort address{};
  /// The TCP port of that number is another program's. So rank 0 listens at any, and tells which at
  /// the UDP port of that number.
  bool is_port_borrowed = false;
  /// At most one of these two is set.
  std::optional<DefaultKey> default_key{};
  Key key{};
  /// The errors then name torchrun's variables.
  bool is_from_variables = false;
  /// At a venue: all its hosts, and for rank 0 its listener, which the meeting takes.
  std::string hosts{};
  std::shared_ptr<Socket> listener{};
  /// Ends the wait for the others with `operation_aborted`.
  std::stop_token stop{};
  /// Called when rank 0 was not there. It may throw.
  std::function<void()> before_calling_again{};
};

inline constexpr std::chrono::milliseconds kTimeToNoticeStop{50};
void throw_if_stopped(const std::stop_token& stop);

/// Makes a new secret. `interfaces` is as in `Network`.
Venue venue_at(const Socket& listener, const std::string& interfaces);
/// Where to dial a venue.
std::vector<SocketAddress> addresses_of(const std::string& hosts, std::uint16_t port);

/// The talkers that rank 0, or another talker, takes as its children.
inline constexpr int kTalkersPerParent = 8;

/// For rank 0 (`master.cpp`) and for the others (`follower.cpp`). They return once all have come.
std::unique_ptr<Exchange> hold_meeting(const Meeting& meeting, Deadline deadline);
std::unique_ptr<Exchange> attend_meeting(const Meeting& meeting, const Network& network,
                                         Deadline deadline);

}  // namespace halyard::bootstrap

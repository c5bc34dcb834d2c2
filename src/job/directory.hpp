#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace halyard::job {

/// The mailboxes in which a rank receives the messages of one communicator.
struct MailboxIds {
  std::uint32_t tagged = 0;
  std::uint32_t collective = 0;
};

/// What the ranks of a job know about each of them.
struct PeerInfo {
  /// The lowest rank that can share memory with this one.
  int node = 0;
  /// This rank's index among the ranks of its node.
  int local_rank = 0;
  /// The lowest rank that runs collectives through shared memory with this one. It may be itself.
  int cluster = 0;
  std::uint32_t notices = 0;
  MailboxIds world;
};

/// All zeros for a rank that needs no network. `SidePorts` explains the last two.
struct Ports {
  std::uint16_t acceptor = 0;
  std::uint16_t refusing = 0;
  std::uint16_t notes = 0;
};

/// What every rank hears about every other in the wire-up. What ranks have in common travels and is
/// kept once, so a rank adds 10 bytes on the wire and 12 in memory.
class Directory {
 public:
  /// Normally the same for all ranks of a node.
  struct Profile {
    int node = 0;
    /// Whether the node's ranks run collectives through shared memory.
    bool is_clustered = false;
    bool has_device = false;
    std::uint32_t notices = 0;
    MailboxIds world;
    /// The `offered_addresses`.
    std::string hosts;
  };

  /// The key and the value that a rank posts.
  static std::pair<std::string, std::string> entry(int rank, const Profile& profile,
                                                   const Ports& ports);

  Directory() = default;
  /// Throws `launcher_failure` unless the entries have each rank once.
  Directory(const std::map<std::string, std::string>& entries, int size);

  [[nodiscard]] const Profile& profile(int rank) const {
    return profiles_[ranks_[static_cast<std::size_t>(rank)].profile];
  }
  [[nodiscard]] const Ports& ports(int rank) const {
    return ranks_[static_cast<std::size_t>(rank)].ports;
  }
  [[nodiscard]] bool all_have_devices() const;
  [[nodiscard]] std::vector<PeerInfo> peer_infos() const;

 private:
  static constexpr std::uint32_t kNoProfile = UINT32_MAX;

  struct Entry {
    std::uint32_t profile = kNoProfile;
    Ports ports;
  };

  std::vector<Profile> profiles_;
  std::vector<Entry> ranks_;
};

}  // namespace halyard::job

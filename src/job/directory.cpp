#include "job/directory.hpp"

#include <algorithm>

#include "bootstrap/fields.hpp"
#include "core/text.hpp"

namespace halyard::job {

std::pair<std::string, std::string> Directory::entry(int rank, const Profile& profile,
                                                     const Ports& ports) {
  return {bootstrap::record_of(profile.node, static_cast<std::uint8_t>(profile.is_clustered),
                               static_cast<std::uint8_t>(profile.has_device), profile.notices,
                               profile.world.tagged, profile.world.collective, profile.hosts),
          bootstrap::record_of(rank, ports.acceptor, ports.refusing, ports.notes)};
}

Directory::Directory(const std::map<std::string, std::string>& entries, int size)
    : ranks_(static_cast<std::size_t>(size)) {
  profiles_.reserve(entries.size());
  for (const auto& [key, value] : entries) {
    const auto index = static_cast<std::uint32_t>(profiles_.size());
    bootstrap::FieldReader fields{key};
    profiles_.push_back({.node = fields.rank(size),
                         .is_clustered = fields.number<std::uint8_t>() != 0,
                         .has_device = fields.number<std::uint8_t>() != 0,
                         .notices = fields.number<std::uint32_t>(),
                         .world = {fields.number<std::uint32_t>(), fields.number<std::uint32_t>()},
                         .hosts = fields.text()});
    for (bootstrap::FieldReader in{value}; in.has_more();) {
      const int rank = in.rank(size);
      Entry& theirs = ranks_[static_cast<std::size_t>(rank)];
      if (theirs.profile != kNoProfile)
        bootstrap::give_up(concat("two processes have joined as rank ", rank));
      theirs = {
          index,
          {in.number<std::uint16_t>(), in.number<std::uint16_t>(), in.number<std::uint16_t>()}};
    }
  }
  const auto missing = std::ranges::find(ranks_, kNoProfile, &Entry::profile);
  if (missing != ranks_.end())
    bootstrap::give_up(concat("rank ", missing - ranks_.begin(), " has gone"));
}

bool Directory::all_have_devices() const {
  return std::ranges::all_of(profiles_, &Profile::has_device);
}

std::vector<PeerInfo> Directory::peer_infos() const {
  std::vector<PeerInfo> infos;
  infos.reserve(ranks_.size());
  std::vector<int> ranks_of_node(ranks_.size());
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    const Profile& theirs = profile(rank);
    infos.push_back({.node = theirs.node,
                     .local_rank = ranks_of_node[static_cast<std::size_t>(theirs.node)]++,
                     .cluster = theirs.is_clustered ? theirs.node : rank,
                     .notices = theirs.notices,
                     .world = theirs.world});
  }
  return infos;
}

}  // namespace halyard::job

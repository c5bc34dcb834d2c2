#include "collective/job/muster.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <halyard/memory/device.hpp>
#include <map>
#include <optional>

#include "collective/job/segment_inbox.hpp"
#include "collective/on_node/ring.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "messaging/connect/acceptor.hpp"
#include "messaging/net/locality.hpp"
#include "messaging/port_pool.hpp"
#include "protocol/wire.hpp"

namespace halyard::collective {
namespace {

/// The fixed part of the first round, after which each rank knows who shares its host.
struct Whereabouts {
  std::uint32_t wire_version = protocol::kWireVersion;
  std::uint32_t shares_memory = 0;
  std::uint32_t has_device = Device::count() != 0 ? 1 : 0;
  cpu_set_t cpus{};
};

/// The fixed part of the second round. Only a node's first rank has segments.
struct Contact {
  std::uint64_t secret = 0;
  std::uint32_t notices = 0;
  MailboxIds world;
  std::int32_t process = 0;
  std::uint32_t port = 0;
  SidePorts::Numbers side_ports{};
  SharedSegment::Handle board;
  SharedSegment::Handle ring;
};

template <class Fixed>
struct Words {
  Fixed fixed{};
  std::string text{};
};

// A rank that fails alone still takes part, so that all fail at once and say why.
template <class Fixed, class Prepare>
std::vector<Words<Fixed>> exchange(bootstrap::Launcher& launcher, bootstrap::Deadline deadline,
                                   Prepare prepare) {
  std::string own;
  try {
    const Words<Fixed> words = prepare();
    own = concat('+', view_of(words.fixed).as_string(), words.text);
  } catch (const system_error& error) {
    own = '-' + explained(error).message();
  }
  std::vector<Words<Fixed>> all;
  for (const std::string& bytes : launcher.exchange(own, deadline)) {
    if (bytes.starts_with('-')) {
      bootstrap::give_up(concat("rank ", all.size(), " cannot join: ", bytes.substr(1)));
    }
    if (bytes.size() <= sizeof(Fixed)) {
      throw system_error{Error::version_mismatch,
                         concat("rank ", all.size(), " is another Halyard")};
    }
    all.push_back({.text = bytes.substr(1 + sizeof(Fixed))});
    copy_bytes(&all.back().fixed, &bytes[1], sizeof(Fixed));
  }
  return all;
}

Descriptor watch_process(std::int32_t process) {
  const auto result = static_cast<int>(::syscall(SYS_pidfd_open, process, 0));
  if (result < 0 && (errno == ENOSYS || errno == EPERM)) return {};
  return {result, "watching another rank's process"};
}

class Roll {
 public:
  Roll(bootstrap::Launcher& launcher, bootstrap::Deadline deadline)
      : launcher_{launcher}, deadline_{deadline}, rank_{static_cast<std::size_t>(launcher.rank())} {
    muster_.rank = launcher.rank();
    muster_.cards.resize(static_cast<std::size_t>(launcher.size()));
  }

  Muster call(const Card& own, bool shares_memory) {
    places_ =
        exchange<Whereabouts>(launcher_, deadline_, [&] { return whereabouts(shares_memory); });
    find_nodes();
    find_crowding();
    muster_.all_have_devices =
        std::ranges::all_of(places_, [](const auto& place) { return place.fixed.has_device != 0; });
    contacts_ = exchange<Contact>(launcher_, deadline_, [&] { return contact(own); });
    // No rank may go on, and perhaps exit, before the others have opened what it offers.
    const auto inboxes = exchange<SegmentInbox::Name>(launcher_, deadline_, [&] {
      read_contacts();
      return Words<SegmentInbox::Name>{open_segments()};
    });
    if (std::ranges::any_of(inboxes, is_inbox)) pass_segments(inboxes);
    board_.withdraw_offer();
    muster_.ring.withdraw_offer();
    muster_.board = std::make_shared<Board>(std::move(board_), card().seat, std::move(bells_),
                                            std::move(bell_names_));
    return std::move(muster_);
  }

 private:
  Card& card() { return muster_.cards[rank_]; }
  [[nodiscard]] const std::string& locality() const { return places_[rank_].text; }
  [[nodiscard]] int seats() const { return static_cast<int>(muster_.neighbours.size()); }

  static Words<Whereabouts> whereabouts(bool shares_memory) {
    Words<Whereabouts> words{{.shares_memory = shares_memory ? 1U : 0U}, messaging::locality()};
    if (::sched_getaffinity(0, sizeof words.fixed.cpus, &words.fixed.cpus) != 0) {
      std::ranges::fill(view_of(words.fixed.cpus).as_span(), std::byte{0xff});
    }
    return words;
  }

  void find_nodes() {
    std::map<std::string, std::vector<int>> nodes;
    for (int rank = 0; const auto& [fixed, place] : places_) {
      if (fixed.wire_version != protocol::kWireVersion) {
        throw system_error{Error::version_mismatch, concat("rank ", rank, " is another Halyard")};
      }
      const bool known = messaging::locality_obstacle(place, place).empty();
      nodes[known ? place : concat(rank)].push_back(rank);
      ++rank;
    }
    for (const auto& [place, ranks] : nodes) {
      const bool clustered = std::ranges::all_of(ranks, [&](int rank) {
        return places_[static_cast<std::size_t>(rank)].fixed.shares_memory != 0;
      });
      for (int seat = 0; const int rank : ranks) {
        Card& theirs = muster_.cards[static_cast<std::size_t>(rank)];
        theirs.node = ranks.front();
        theirs.seat = seat++;
        theirs.cluster = clustered ? theirs.node : rank;
      }
      if (!std::ranges::binary_search(ranks, muster_.rank)) continue;
      for (const int rank : ranks) muster_.neighbours.push_back({rank, {}});
      has_ring_ = clustered && ranks.size() > 1;
    }
  }

  void find_crowding() {
    cpu_set_t cpus{};
    int ranks = 0;
    for (const auto& [fixed, place] : places_) {
      if (!messaging::share_processors(locality(), place)) continue;
      CPU_OR(&cpus, &cpus, &fixed.cpus);
      ++ranks;
    }
    muster_.crowded = ranks > CPU_COUNT(&cpus);
  }

  Words<Contact> contact(const Card& own) {
    Words<Contact> words{{.secret = messaging::random_token(),
                          .notices = own.notices,
                          .world = own.world,
                          .process = ::getpid(),
                          .board = {},
                          .ring = {}},
                         concat(bells_.news.name(), ' ', bells_.wake_up.name())};
    if (card().seat == 0) {
      board_ = SharedSegment::create(Board::segment_size(seats()));
      if (has_ring_) muster_.ring = SharedSegment::create(Ring::segment_size(seats()));
      words.fixed.board = board_.handle();
      words.fixed.ring = muster_.ring.handle();
    }
    if (places_.size() == 1) return words;
    const bool one_host = std::ranges::all_of(places_, [&](const auto& place) {
      return messaging::share_loopback(locality(), place.text);
    });
    muster_.listener = messaging::listen_at(one_host ? "127.0.0.1:0" : "*:0");
    words.fixed.port = muster_.listener.local_address().port();
    muster_.side_ports = {muster_.listener.local_address(), std::ssize(places_) != seats()};
    words.fixed.side_ports = muster_.side_ports.numbers();
    if (!one_host) own_hosts_ = messaging::outward_addresses();
    for (const std::string& host : own_hosts_) words.text += ' ' + host;
    return words;
  }

  void read_contacts() {
    for (std::size_t rank = 0; rank < contacts_.size(); ++rank) {
      const Contact& contact = contacts_[rank].fixed;
      Card& theirs = muster_.cards[rank];
      theirs.secret = contact.secret;
      theirs.notices = contact.notices;
      theirs.world = contact.world;
      theirs.side_ports = contact.side_ports;
      for (const std::string& host : hosts_of(rank)) {
        const auto found = resolve({.host = host, .port = static_cast<std::uint16_t>(contact.port)},
                                   messaging::Lookup::numeric_only);
        theirs.addresses.insert(theirs.addresses.end(), found.begin(), found.end());
      }
    }
    for (auto& [rank, process] : muster_.neighbours) {
      const auto& [contact, text] = contacts_[static_cast<std::size_t>(rank)];
      Board::Bells<std::string>& names = bell_names_.emplace_back();
      text_reader(text) >> names.news >> names.wake_up;
      if (rank != muster_.rank) process = watch_process(contact.process);
    }
  }

  template <class Open>
  void map_segments(Open open) {
    const Contact& first = contacts_[static_cast<std::size_t>(card().node)].fixed;
    board_ = open(first.board);
    if (has_ring_) muster_.ring = open(first.ring);
  }

  // If they cannot be opened, returns the inbox to which their maker must pass them.
  SegmentInbox::Name open_segments() {
    const auto open = [](const auto& handle) { return SharedSegment::open(handle); };
    if (card().seat == 0 || !attempt([&] { map_segments(open); })) return {};
    return inbox_.emplace().name();
  }

  static bool is_inbox(const Words<SegmentInbox::Name>& words) {
    return words.fixed != SegmentInbox::Name{};
  }

  void pass_segments(const std::vector<Words<SegmentInbox::Name>>& inboxes) {
    exchange<char>(launcher_, deadline_, [&] {
      for (const Muster::Neighbour& neighbour : muster_.neighbours) {
        const auto& inbox = inboxes[static_cast<std::size_t>(neighbour.rank)];
        if (card().seat != 0 || !is_inbox(inbox)) continue;
        SegmentInbox::send(inbox.fixed, board_);
        if (has_ring_) SegmentInbox::send(inbox.fixed, muster_.ring);
      }
      return Words<char>{};
    });
    exchange<char>(launcher_, deadline_, [&] {
      if (inbox_) map_segments([&](const auto& handle) { return inbox_->take(handle); });
      return Words<char>{};
    });
  }

  // An address that this host has too, as with a container bridge, would lead back here.
  [[nodiscard]] std::vector<std::string> hosts_of(std::size_t rank) const {
    if (messaging::share_loopback(locality(), places_[rank].text)) return {"127.0.0.1"};
    std::istringstream words = text_reader(contacts_[rank].text);
    std::string bell_name;
    words >> bell_name >> bell_name;
    std::vector<std::string> hosts;
    for (std::string host; words >> host;) {
      if (std::ranges::find(own_hosts_, host) == own_hosts_.end()) hosts.push_back(host);
    }
    // Without /proc, even a rank of this very host looks foreign.
    if (hosts.empty() && locality() == places_[rank].text) return {"127.0.0.1"};
    return hosts;
  }

  bootstrap::Launcher& launcher_;
  bootstrap::Deadline deadline_;
  std::size_t rank_;
  Muster muster_;
  std::vector<Words<Whereabouts>> places_;
  std::vector<Words<Contact>> contacts_;
  std::vector<std::string> own_hosts_;
  bool has_ring_ = false;
  SharedSegment board_;
  std::optional<SegmentInbox> inbox_;
  Board::Bells<Bell> bells_;
  std::vector<Board::Bells<std::string>> bell_names_;
};

}  // namespace

Muster muster(const Card& own, bool shares_memory, const bootstrap::Environment& variables,
              bootstrap::Deadline deadline) {
  Muster result;
  bootstrap::with_launcher(variables, deadline, [&](bootstrap::Launcher& launcher) {
    result = Roll{launcher, deadline}.call(own, shares_memory);
  });
  return result;
}

}  // namespace halyard::collective

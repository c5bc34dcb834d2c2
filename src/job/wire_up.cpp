#include "job/wire_up.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <halyard/memory/device.hpp>
#include <map>
#include <optional>

#include "core/explained.hpp"
#include "core/key.hpp"
#include "core/log.hpp"
#include "core/process.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "core/wire_version.hpp"
#include "net/acceptor.hpp"
#include "net/locality.hpp"
#include "net/same_user.hpp"
#include "transport/queue/layout.hpp"

namespace halyard::job {
namespace {

/// The fixed part of the first round, after which each rank knows who shares its host.
struct HostInfo {
  std::uint32_t wire_version = kWireVersion;
  std::uint32_t shares_memory = 0;
  std::uint32_t has_device = Device::count() != 0 ? 1 : 0;
  std::uint32_t wants_tcp = 0;
  std::uint64_t wants_queues = 0;
  std::uint64_t credit = 0;
  cpu_set_t cpus{};
};

/// The fixed part of the second round. Only a node's first rank has segments. The text has the
/// doorbells, the job's secret if this is rank 0, and the rank's addresses.
struct Contact {
  /// Names its local socket.
  std::uint64_t name = 0;
  std::uint32_t notices = 0;
  MailboxIds world;
  std::int32_t process = 0;
  std::uint32_t port = 0;
  SidePorts::Numbers side_ports{};
  SharedSegment::Handle control_block;
  SharedSegment::Handle ring;
  /// Empty if the segment could not be made.
  SharedSegment::Handle queues;
};

/// What one rank contributes to a round: a structure that travels as its bytes, and then text.
template <class Fixed>
struct Record {
  Fixed fixed{};
  std::string text{};
};

[[noreturn]] void refuse_version(std::size_t rank) {
  throw system_error{Error::version_mismatch, concat("rank ", rank, " is another Halyard")};
}

// Runs one round. A rank whose `prepare` throws sends its error instead of a record, so that all
// ranks fail at once and say why.
template <class Fixed, class Prepare>
std::vector<Record<Fixed>> exchange(bootstrap::Launcher& launcher, bootstrap::Deadline deadline,
                                    Prepare prepare) {
  std::string own;
  try {
    const Record<Fixed> record = prepare();
    own = concat('+', view_of(record.fixed).as_string(), record.text);
  } catch (const system_error& error) {
    own = '-' + explained(error).message();
  }
  std::vector<Record<Fixed>> all;
  for (const std::string& bytes : launcher.exchange(own, deadline)) {
    if (bytes.starts_with('-')) {
      bootstrap::give_up(concat("rank ", all.size(), " cannot join: ", bytes.substr(1)));
    }
    if (bytes.size() <= sizeof(Fixed)) refuse_version(all.size());
    all.push_back({.text = bytes.substr(1 + sizeof(Fixed))});
    copy_bytes(&all.back().fixed, &bytes[1], sizeof(Fixed));
  }
  return all;
}

FileDescriptor watch_process(std::int32_t process) {
  const int result = open_pidfd(process);
  if (result < 0 && (errno == ENOSYS || errno == EPERM)) return {};
  return {result, "watching another rank's process"};
}

class WireUpRounds {
 public:
  WireUpRounds(bootstrap::Launcher& launcher, bootstrap::Deadline deadline)
      : launcher_{launcher}, deadline_{deadline}, rank_{static_cast<std::size_t>(launcher.rank())} {
    wire_up_.rank = launcher.rank();
    wire_up_.peer_infos.resize(static_cast<std::size_t>(launcher.size()));
  }

  WireUp run(const Applicant& own) {
    host_infos_ = exchange<HostInfo>(launcher_, deadline_, [&] { return host_info(own); });
    find_nodes();
    find_crowding();
    wire_up_.all_have_devices = std::ranges::all_of(
        host_infos_, [](const auto& place) { return place.fixed.has_device != 0; });
    contacts_ = exchange<Contact>(launcher_, deadline_, [&] { return contact(own); });
    // No rank may go on, and perhaps exit, before the others have opened what it offers.
    const auto inboxes = exchange<SegmentInbox::Name>(launcher_, deadline_, [&] {
      read_contacts();
      return Record<SegmentInbox::Name>{open_segments()};
    });
    if (std::ranges::any_of(inboxes, is_inbox)) pass_segments(inboxes);
    control_block_.withdraw_offer();
    wire_up_.ring.withdraw_offer();
    wire_up_.queues.withdraw_offer();
    wire_up_.control_block =
        std::make_shared<NodeControlBlock>(std::move(control_block_), peer_info().local_rank,
                                           std::move(doorbells_), std::move(doorbell_names_));
    return std::move(wire_up_);
  }

 private:
  PeerInfo& peer_info() { return wire_up_.peer_infos[rank_]; }
  [[nodiscard]] const std::string& own_locality() const { return host_infos_[rank_].text; }
  [[nodiscard]] int local_size() const { return static_cast<int>(wire_up_.neighbours.size()); }

  static Record<HostInfo> host_info(const Applicant& own) {
    Record<HostInfo> record{
        {.shares_memory = own.ring_size != nullptr ? 1U : 0U,
         .wants_tcp = own.wants_tcp || !user_id_is_proof() ? 1U : 0U,
         // Nothing but a pidfd would show a queue's reader that its writer has died.
         .wants_queues = own.wants_queues && watch_process(::getpid()).is_open() ? 1U : 0U,
         .credit = own.credit},
        locality()};
    if (::sched_getaffinity(0, sizeof record.fixed.cpus, &record.fixed.cpus) != 0) {
      std::ranges::fill(view_of(record.fixed.cpus).as_span(), std::byte{0xff});
    }
    return record;
  }

  void find_nodes() {
    std::map<std::string, std::vector<int>> nodes;
    for (int rank = 0; const auto& [fixed, place] : host_infos_) {
      if (fixed.wire_version != kWireVersion) refuse_version(static_cast<std::size_t>(rank));
      const bool known = locality_obstacle(place, place).empty();
      nodes[known ? place : concat(rank)].push_back(rank);
      ++rank;
    }
    for (const auto& [place, ranks] : nodes) {
      const bool clustered = std::ranges::all_of(ranks, [&](int rank) {
        return host_infos_[static_cast<std::size_t>(rank)].fixed.shares_memory != 0;
      });
      for (int local_rank = 0; const int rank : ranks) {
        PeerInfo& theirs = wire_up_.peer_infos[static_cast<std::size_t>(rank)];
        theirs.node = ranks.front();
        theirs.local_rank = local_rank++;
        theirs.cluster = clustered ? theirs.node : rank;
      }
      if (!std::ranges::binary_search(ranks, wire_up_.rank)) continue;
      for (const int rank : ranks) wire_up_.neighbours.push_back({rank, {}});
      has_ring_ = clustered && ranks.size() > 1;
    }
  }

  void find_crowding() {
    cpu_set_t cpus{};
    int ranks = 0;
    for (const auto& [fixed, place] : host_infos_) {
      if (!share_processors(own_locality(), place)) continue;
      CPU_OR(&cpus, &cpus, &fixed.cpus);
      ++ranks;
    }
    wire_up_.crowded = ranks > CPU_COUNT(&cpus);
  }

  Record<Contact> contact(const Applicant& own) {
    Record<Contact> record{{.name = random_token(),
                            .notices = own.notices,
                            .world = own.world,
                            .process = ::getpid(),
                            .control_block = {},
                            .ring = {},
                            .queues = {}},
                           concat(doorbells_.news.name(), ' ', doorbells_.wake_up.name(), ' ',
                                  rank_ == 0 ? random_secret() : "-")};
    if (peer_info().local_rank == 0) {
      control_block_ = SharedSegment::create(NodeControlBlock::segment_size(local_size()));
      if (has_ring_) wire_up_.ring = SharedSegment::create(own.ring_size(local_size()));
      if (std::ranges::any_of(wire_up_.neighbours,
                              [&](const auto& other) { return wants_queues(other.rank); }))
        make_queues();
      record.fixed.queues = wire_up_.queues.handle();
      record.fixed.control_block = control_block_.handle();
      record.fixed.ring = wire_up_.ring.handle();
    }
    std::size_t local_peers = 0;
    for (std::size_t rank = 0; rank < host_infos_.size(); ++rank)
      local_peers += dials_locally(rank) ? 1U : 0U;
    if (local_peers != 0)
      wire_up_.local_listener = Socket::listening_at(local_address(record.fixed));
    if (local_peers + 1 == host_infos_.size()) return record;
    const bool one_host = std::ranges::all_of(
        host_infos_, [&](const auto& place) { return share_loopback(own_locality(), place.text); });
    wire_up_.listener = listen_at(one_host ? "127.0.0.1:0" : "*:0");
    record.fixed.port = wire_up_.listener.local_address().port();
    wire_up_.side_ports = {wire_up_.listener.local_address(),
                           std::ssize(host_infos_) != local_size()};
    record.fixed.side_ports = wire_up_.side_ports.numbers();
    if (one_host) return record;
    own_hosts_ = outward_addresses({});
    for (const std::string& host : outward_addresses(own.interfaces)) record.text += ' ' + host;
    return record;
  }

  [[nodiscard]] bool wants_queues(int rank) const {
    const HostInfo& info = host_infos_[static_cast<std::size_t>(rank)].fixed;
    return info.wants_queues != 0 && info.wants_tcp == 0;
  }

  void make_queues() {
    const error_code error = attempt([&] {
      wire_up_.queues = SharedSegment::create(queues::Layout::segment_size(local_size()));
    });
    if (error) log(LogLevel::warn, "the ranks of this host do without queues: ", error.message());
  }

  [[nodiscard]] const Contact& first_of_node() const {
    return contacts_[static_cast<std::size_t>(wire_up_.peer_infos[rank_].node)].fixed;
  }

  [[nodiscard]] bool dials_locally(std::size_t rank) const {
    return rank != rank_ && wire_up_.peer_infos[rank].node == wire_up_.peer_infos[rank_].node &&
           host_infos_[rank].fixed.wants_tcp == 0 && host_infos_[rank_].fixed.wants_tcp == 0;
  }

  static SocketAddress local_address(const Contact& contact) {
    return SocketAddress::local(concat("halyard/rank/", contact.name));
  }

  void read_contacts() {
    std::string doorbell_name;
    text_reader(contacts_.front().text) >> doorbell_name >> doorbell_name >> wire_up_.secret;
    wire_up_.side_ports.set_job(wire_up_.secret, wire_up_.rank, contacts_.size());
    for (std::size_t rank = 0; rank < contacts_.size(); ++rank) {
      const Contact& contact = contacts_[rank].fixed;
      PeerInfo& theirs = wire_up_.peer_infos[rank];
      theirs.notices = contact.notices;
      theirs.world = contact.world;
      theirs.side_ports = contact.side_ports;
      if (dials_locally(rank)) {
        theirs.addresses = {local_address(contact)};
        continue;
      }
      for (const std::string& host : hosts_of(rank)) {
        const auto found = resolve({.host = host, .port = static_cast<std::uint16_t>(contact.port)},
                                   Lookup::numeric_only);
        theirs.addresses.insert(theirs.addresses.end(), found.begin(), found.end());
      }
    }
    for (auto& [rank, process, exit, has_device, has_queue, credit] : wire_up_.neighbours) {
      const HostInfo& info = host_infos_[static_cast<std::size_t>(rank)].fixed;
      has_device = info.has_device != 0;
      has_queue =
          first_of_node().queues.size != 0 && wants_queues(rank) && wants_queues(wire_up_.rank);
      credit = info.credit;
      const auto& [contact, text] = contacts_[static_cast<std::size_t>(rank)];
      NodeControlBlock::Doorbells<std::string>& names = doorbell_names_.emplace_back();
      text_reader(text) >> names.news >> names.wake_up;
      if (rank != wire_up_.rank) process = watch_process(contact.process);
    }
  }

  template <class Open>
  void map_segments(Open open) {
    const Contact& first = first_of_node();
    control_block_ = open(first.control_block);
    if (has_ring_) wire_up_.ring = open(first.ring);
    if (first.queues.size != 0) wire_up_.queues = open(first.queues);
  }

  // Opens the node's segments. If that fails, returns the inbox to which their maker must pass
  // them.
  SegmentInbox::Name open_segments() {
    const auto open = [](const auto& handle) { return SharedSegment::open(handle); };
    if (peer_info().local_rank == 0 || !attempt([&] { map_segments(open); })) return {};
    return inbox_.emplace().name();
  }

  static bool is_inbox(const Record<SegmentInbox::Name>& record) {
    return record.fixed != SegmentInbox::Name{};
  }

  void pass_segments(const std::vector<Record<SegmentInbox::Name>>& inboxes) {
    exchange<char>(launcher_, deadline_, [&] {
      for (const WireUp::Neighbour& neighbour : wire_up_.neighbours) {
        const auto& inbox = inboxes[static_cast<std::size_t>(neighbour.rank)];
        if (peer_info().local_rank != 0 || !is_inbox(inbox)) continue;
        SegmentInbox::send(inbox.fixed, control_block_);
        if (has_ring_) SegmentInbox::send(inbox.fixed, wire_up_.ring);
        if (first_of_node().queues.size != 0) SegmentInbox::send(inbox.fixed, wire_up_.queues);
      }
      return Record<char>{};
    });
    exchange<char>(launcher_, deadline_, [&] {
      if (inbox_) map_segments([&](const auto& handle) { return inbox_->take(handle); });
      return Record<char>{};
    });
  }

  // The addresses at which to dial a rank. It leaves out any that this host has too, such as a
  // container bridge's, because those would lead back here.
  [[nodiscard]] std::vector<std::string> hosts_of(std::size_t rank) const {
    if (share_loopback(own_locality(), host_infos_[rank].text)) return {"127.0.0.1"};
    std::istringstream words = text_reader(contacts_[rank].text);
    std::string skipped;
    words >> skipped >> skipped >> skipped;
    std::vector<std::string> hosts;
    for (std::string host; words >> host;) {
      if (std::ranges::find(own_hosts_, host) == own_hosts_.end()) hosts.push_back(host);
    }
    // Without /proc, even a rank of this very host looks foreign.
    if (hosts.empty() && own_locality() == host_infos_[rank].text) return {"127.0.0.1"};
    return hosts;
  }

  bootstrap::Launcher& launcher_;
  bootstrap::Deadline deadline_;
  std::size_t rank_;
  WireUp wire_up_;
  std::vector<Record<HostInfo>> host_infos_;
  std::vector<Record<Contact>> contacts_;
  std::vector<std::string> own_hosts_;
  bool has_ring_ = false;
  SharedSegment control_block_;
  std::optional<SegmentInbox> inbox_;
  NodeControlBlock::Doorbells<Doorbell> doorbells_;
  std::vector<NodeControlBlock::Doorbells<std::string>> doorbell_names_;
};

}  // namespace

WireUp wire_up(const Applicant& own, const bootstrap::Environment& variables,
               bootstrap::Deadline deadline) {
  WireUp result;
  bootstrap::with_launcher(variables, deadline, [&](bootstrap::Launcher& launcher) {
    result = WireUpRounds{launcher, deadline}.run(own);
  });
  return result;
}

}  // namespace halyard::job

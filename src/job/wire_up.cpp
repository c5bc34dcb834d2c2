#include "job/wire_up.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "bootstrap/fields.hpp"
#include "core/explained.hpp"
#include "core/key.hpp"
#include "core/log.hpp"
#include "core/process.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "net/acceptor.hpp"
#include "net/same_user.hpp"
#include "transport/queue/layout.hpp"

namespace halyard::job {
namespace {

using bootstrap::FieldReader;
using bootstrap::Posts;
using bootstrap::record_of;
using Entries = std::map<std::string, std::string>;

// The topics that all ranks hear. Any other is for the ranks of one host or node.
constexpr const char* kFailuresTopic = "!";
constexpr const char* kJobTopic = "job";
constexpr const char* kDirectoryTopic = "ranks";
// Only for the ranks that have a `process_number`.
constexpr const char* kLauncherTopic = "launcher";

/// What a rank tells those that share its kernel, in the first round.
struct HostInfo {
  enum Trait : std::uint8_t { kSharesMemory = 1, kHasDevice = 2, kWantsTcp = 4, kWantsQueues = 8 };

  [[nodiscard]] bool is(Trait trait) const { return (traits & trait) != 0; }

  std::uint8_t traits = 0;
  bool shares_loopback = false;
  bool shares_node = false;
};

/// A node's segments. The last two are empty if they are not needed or could not be made.
struct Segments {
  SharedSegment::Handle control_block;
  SharedSegment::Handle ring;
  SharedSegment::Handle queues;
};

template <class Fixed>
Fixed from_bytes(const std::string& bytes) {
  if (bytes.size() != sizeof(Fixed)) bootstrap::refuse_damage();
  Fixed fixed{};
  copy_bytes(&fixed, bytes.data(), sizeof fixed);
  return fixed;
}

FileDescriptor watch_process(std::int32_t process) {
  const int result = open_pidfd(process);
  if (result < 0 && (errno == ENOSYS || errno == EPERM)) return {};
  return {result, "watching another rank's process"};
}

// The bytes of this process's CPU set, up to its last processor.
std::string own_processors() {
  cpu_set_t cpus{};
  if (::sched_getaffinity(0, sizeof cpus, &cpus) != 0) std::memset(&cpus, 0xff, sizeof cpus);
  const std::string_view bytes = view_of(cpus).as_string();
  return std::string{bytes.substr(0, bytes.find_last_not_of('\0') + 1)};
}

/// Three rounds: the ranks of a host find each other, those of a node tell how to reach them and
/// their segments, and all fill in the directory. Only that last one is heard by all.
class WireUpRounds {
 public:
  WireUpRounds(const Applicant& own, bootstrap::Exchange& exchange, bootstrap::Deadline deadline)
      : own_{own}, exchange_{exchange}, deadline_{deadline}, rank_{exchange.rank()} {
    wire_up_.rank = rank_;
  }

  WireUp run() {
    Posts hosts = round([&](Posts& posts) { post_host_info(posts); });
    Posts nodes = round([&](Posts& posts) {
      read_host_infos(hosts[host_topic()].entries);
      post_local_contact(posts);
    });
    // No rank may go on, and perhaps exit, before the others have opened what it offers.
    Posts all = round([&](Posts& posts) {
      read_local_contacts(nodes[node_topic()].entries);
      post_to_all(posts);
    });
    wire_up_.address_book.directory = {all[kDirectoryTopic].entries, exchange_.size()};
    wire_up_.id = FieldReader{all[kJobTopic].entries["id"]}.number<std::uint64_t>();
    wire_up_.secret = all[kJobTopic].entries["secret"];
    wire_up_.side_ports.set_job(wire_up_.secret, rank_, static_cast<std::size_t>(exchange_.size()));
    if (own_.process_number) read_process_numbers(all[kLauncherTopic].entries[""]);
    if (all[kJobTopic].entries.contains("inboxes")) pass_segments(all[node_topic()].entries[""]);
    control_block_.withdraw_offer();
    wire_up_.ring.withdraw_offer();
    wire_up_.queues.withdraw_offer();
    wire_up_.control_block =
        std::make_shared<NodeControlBlock>(std::move(control_block_), local_rank_, exchange_.size(),
                                           std::move(doorbells_), std::move(doorbell_names_));
    return std::move(wire_up_);
  }

 private:
  [[nodiscard]] int local_size() const { return static_cast<int>(wire_up_.neighbours.size()); }
  [[nodiscard]] int node() const { return wire_up_.neighbours.front().rank; }
  [[nodiscard]] std::string node_topic() const { return concat("node ", node()); }
  [[nodiscard]] std::string host_topic() const {
    const std::string host = host_of(locality_);
    return host.empty() ? concat("rank ", rank_) : host;
  }

  Entries& entries_for_node(Posts& posts) const {
    bootstrap::Topic& topic = posts[node_topic()];
    topic.audience = static_cast<std::uint32_t>(local_size());
    return topic.entries;
  }

  // A rank whose `prepare` throws posts its error instead, so that all ranks fail at once and say
  // why.
  template <class Prepare>
  Posts round(Prepare prepare) {
    Posts posts{{kFailuresTopic, {}}};
    if (const error_code error = attempt([&] { prepare(posts); }))
      posts = {{kFailuresTopic, {.entries = {{error.message(), record_of(rank_)}}}}};
    posts = exchange_.round(std::move(posts), deadline_);
    std::map<int, std::string_view> causes;
    for (const auto& [cause, ranks] : posts[kFailuresTopic].entries) {
      for (FieldReader in{ranks}; in.has_more();) causes.emplace(in.integer(), cause);
    }
    if (causes.empty()) return posts;
    const auto& [first, cause] = *causes.begin();
    bootstrap::give_up(concat("rank ", first, " cannot join: ", cause));
  }

  void post_host_info(Posts& posts) const {
    const auto trait = [](bool holds, HostInfo::Trait bit) { return holds ? unsigned{bit} : 0U; };
    const unsigned traits =
        trait(own_.ring_size != nullptr, HostInfo::kSharesMemory) |
        trait(own_.has_device, HostInfo::kHasDevice) |
        trait(own_.wants_tcp || !user_id_is_proof(), HostInfo::kWantsTcp) |
        // Nothing but a pidfd would show a queue's reader that its writer has died.
        trait(own_.wants_queues && watch_process(::getpid()).is_open(), HostInfo::kWantsQueues);
    posts[host_topic()].entries[locality_] =
        record_of(rank_, static_cast<std::uint8_t>(traits), own_processors());
  }

  void read_host_infos(const Entries& entries) {
    cpu_set_t cpus{};
    const std::span<std::byte> cpu_bytes = view_of(cpus).as_span();
    for (const auto& [place, records] : entries) {
      HostInfo info{.shares_loopback = share_loopback(locality_, place),
                    .shares_node = locality_obstacle(locality_, place).empty()};
      for (FieldReader in{records}; in.has_more();) {
        const int rank = in.rank(exchange_.size());
        info.traits = in.number<std::uint8_t>();
        host_infos_[rank] = info;
        const std::string theirs = in.text();
        for (std::size_t i = 0; i < std::min(theirs.size(), cpu_bytes.size()); ++i)
          cpu_bytes[i] |= static_cast<std::byte>(theirs[i]);
      }
    }
    wire_up_.crowded = std::ssize(host_infos_) > CPU_COUNT(&cpus);
    // Without /proc, a rank's locality does not even match itself.
    host_infos_[rank_].shares_node = true;
    for (const auto& [rank, info] : host_infos_) {
      if (info.shares_loopback) wire_up_.address_book.nearby[rank] = std::nullopt;
      if (!info.shares_node) continue;
      if (rank == rank_) local_rank_ = local_size();
      wire_up_.neighbours.push_back({.rank = rank, .process = {}});
      is_clustered_ = is_clustered_ && info.is(HostInfo::kSharesMemory);
    }
  }

  [[nodiscard]] bool has_ring() const { return is_clustered_ && local_size() > 1; }

  [[nodiscard]] bool wants_queues(int rank) const {
    const HostInfo& info = host_infos_.at(rank);
    return info.is(HostInfo::kWantsQueues) && !info.is(HostInfo::kWantsTcp);
  }

  [[nodiscard]] bool dials_locally(int neighbour) const {
    return neighbour != rank_ && !host_infos_.at(neighbour).is(HostInfo::kWantsTcp) &&
           !host_infos_.at(rank_).is(HostInfo::kWantsTcp);
  }

  void post_local_contact(Posts& posts) {
    const std::uint64_t name = random_token();
    listen(name);
    Entries& entries = entries_for_node(posts);
    entries[record_of(local_rank_)] =
        record_of(name, ::getpid(), own_.credit, doorbells_.news.name(), doorbells_.wake_up.name());
    if (local_rank_ != 0) return;
    control_block_ =
        SharedSegment::create(NodeControlBlock::segment_size(local_size(), exchange_.size()));
    if (has_ring()) wire_up_.ring = SharedSegment::create(own_.ring_size(local_size()));
    if (std::ranges::any_of(wire_up_.neighbours,
                            [&](const auto& other) { return wants_queues(other.rank); }))
      make_queues();
    segments_ = {control_block_.handle(), wire_up_.ring.handle(), wire_up_.queues.handle()};
    entries["segments"] = view_of(segments_).as_string();
  }

  void listen(std::uint64_t name) {
    const auto local_peers = std::ranges::count_if(
        wire_up_.neighbours, [&](const auto& other) { return dials_locally(other.rank); });
    if (local_peers != 0)
      wire_up_.local_listener = Socket::listening_at(AddressBook::local_address(name));
    if (local_peers + 1 == exchange_.size()) return;
    const bool one_host = std::ssize(wire_up_.address_book.nearby) == exchange_.size();
    wire_up_.listener = listen_at(one_host ? "127.0.0.1:0" : "*:0");
    wire_up_.side_ports = {wire_up_.listener.local_address(), exchange_.size() != local_size()};
    if (one_host) return;
    wire_up_.address_book.own_addresses.emplace();
    hosts_ = offered_addresses(own_.network.interfaces);
  }

  void make_queues() {
    const error_code error = attempt([&] {
      wire_up_.queues = SharedSegment::create(queues::Layout::segment_size(local_size()));
    });
    if (error) log(LogLevel::warn, "the ranks of this host do without queues: ", error.message());
  }

  void read_local_contacts(Entries& entries) {
    segments_ = from_bytes<Segments>(entries["segments"]);
    for (int local_rank = 0; WireUp::Neighbour& neighbour : wire_up_.neighbours) {
      FieldReader in{entries[record_of(local_rank++)]};
      const auto name = in.number<std::uint64_t>();
      const int process = in.integer();
      neighbour.credit = in.number<std::uint64_t>();
      doorbell_names_.push_back({in.text(), in.text()});
      neighbour.has_device = host_infos_.at(neighbour.rank).is(HostInfo::kHasDevice);
      neighbour.has_queue =
          segments_.queues.size != 0 && wants_queues(neighbour.rank) && wants_queues(rank_);
      if (dials_locally(neighbour.rank)) wire_up_.address_book.nearby[neighbour.rank] = name;
      if (neighbour.rank != rank_) neighbour.process = watch_process(process);
    }
  }

  void post_to_all(Posts& posts) {
    posts[kDirectoryTopic].entries.insert(Directory::entry(
        rank_, {node(), is_clustered_, own_.has_device, own_.notices, own_.world, hosts_},
        wire_up_.side_ports.ports_beside(wire_up_.listener)));
    if (own_.process_number)
      posts[kLauncherTopic].entries[""] = record_of(rank_, *own_.process_number);
    Entries& for_job = posts[kJobTopic].entries;
    Entries& for_node = entries_for_node(posts);
    if (rank_ == 0) for_job = {{"id", record_of(random_token())}, {"secret", random_secret()}};
    const auto open = [](const auto& handle) { return SharedSegment::open(handle); };
    if (local_rank_ == 0 || !attempt([&] { map_segments(open); })) return;
    // The segments' maker must pass them to this rank's inbox.
    for_job["inboxes"] = "";
    for_node[""] = record_of(view_of(inbox_.emplace().name()).as_string());
  }

  void read_process_numbers(const std::string& records) {
    std::map<int, int> numbers;
    for (FieldReader in{records}; in.has_more();) {
      const int rank = in.rank(exchange_.size());
      numbers[rank] = in.integer();
    }
    wire_up_.launcher = bootstrap::LauncherReports{std::move(numbers)};
  }

  template <class Open>
  void map_segments(Open open) {
    control_block_ = open(segments_.control_block);
    if (has_ring()) wire_up_.ring = open(segments_.ring);
    if (segments_.queues.size != 0) wire_up_.queues = open(segments_.queues);
  }

  void pass_segments(const std::string& inboxes) {
    round([&](Posts& /*posts*/) {
      for (FieldReader in{inboxes}; local_rank_ == 0 && in.has_more();) {
        const auto inbox = from_bytes<SegmentInbox::Name>(in.text());
        SegmentInbox::send(inbox, control_block_);
        if (has_ring()) SegmentInbox::send(inbox, wire_up_.ring);
        if (segments_.queues.size != 0) SegmentInbox::send(inbox, wire_up_.queues);
      }
    });
    round([&](Posts& /*posts*/) {
      if (inbox_) map_segments([&](const auto& handle) { return inbox_->take(handle); });
    });
  }

  const Applicant& own_;
  bootstrap::Exchange& exchange_;
  bootstrap::Deadline deadline_;
  int rank_;
  int local_rank_ = 0;
  std::string locality_ = locality();
  WireUp wire_up_;
  std::map<int, HostInfo> host_infos_;
  bool is_clustered_ = true;
  std::string hosts_;
  Segments segments_;
  SharedSegment control_block_;
  std::optional<SegmentInbox> inbox_;
  NodeControlBlock::Doorbells<Doorbell> doorbells_;
  std::vector<NodeControlBlock::Doorbells<std::string>> doorbell_names_;
};

}  // namespace

WireUp wire_up(const Applicant& own, const bootstrap::Environment& variables,
               bootstrap::Deadline deadline) {
  WireUp result;
  bootstrap::with_exchange(variables, own.network, deadline, [&](bootstrap::Exchange& exchange) {
    result = wire_up(own, exchange, deadline);
  });
  result.launcher = bootstrap::LauncherReports::of_launched_job();
  return result;
}

WireUp wire_up(const Applicant& own, bootstrap::Exchange& exchange, bootstrap::Deadline deadline) {
  return WireUpRounds{own, exchange, deadline}.run();
}

}  // namespace halyard::job

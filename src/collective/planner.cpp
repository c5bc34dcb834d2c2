#include "collective/planner.hpp"

#include "collective/on_node/node_run.hpp"

namespace halyard::collective {
namespace {

// From this size on, a broadcast of a shared buffer between two ranks is a message, of which each
// copies half.
constexpr std::size_t kLeastCopiedByBoth = std::size_t{64} << 10U;

bool has_a_way_through_leaders(const Call& call) {
  if (call.pattern == Pattern::barrier || call.pattern == Pattern::broadcast) return true;
  // A cluster's ranks need not be consecutive, so the operator must commute.
  return (call.pattern == Pattern::reduce || call.pattern == Pattern::allreduce) &&
         call.reducer.commutative();
}

}  // namespace

std::span<const Stage> Planner::plan(const Call& call, const job::Group& group,
                                     bool may_have_devices) {
  const auto ranks = static_cast<std::size_t>(call.size);
  const std::size_t clusters = group.leaders().size();
  const bool shares_memory =
      clusters < ranks && call.reducer.element_size() <= NodeRun::kLargestElement;
  const bool on_node = shares_memory && clusters == 1 && !(is_scan(call) && is_too_wide(call));
  count_ = 0;
  if (on_node && is_too_wide(call)) {
    by_groups(call);
  } else if (on_node && reduces_in_shares(call)) {
    reduce_in_shares(call);
  } else if (shares_memory && !on_node && has_a_way_through_leaders(call)) {
    if (!try_in_shares_across_hosts(call, group, may_have_devices)) through_leaders(call, group);
  } else {
    stages_[count_++] = {&call, on_node};
  }
  if (on_node) {
    Stage& first = stages_.front();
    first.devices_go_by_messages =
        may_have_devices && (call.uneven || call.bytes >= Offers::kLeastBetweenDevices);
    first.shared_root_goes_by_messages =
        call.pattern == Pattern::broadcast && ranks == 2 && call.bytes >= kLeastCopiedByBoth;
  }
  return std::span{stages_}.first(count_);
}

// On one host the whole call goes by messages, and across hosts only the stage on this one.
std::span<const Stage> Planner::plan_by_messages(const Call& call, std::span<const Stage> left) {
  const std::size_t index = count_ - left.size();
  if (left.front().members.empty()) {
    stages_.at(index) = {&call};
    return left.first(1);
  }
  stages_.at(index).on_node = false;
  return left;
}

void Planner::add(const Call& call, bool on_node, std::span<const int> members) {
  calls_.at(count_) = call;
  stages_.at(count_) = {&calls_.at(count_), on_node, members};
  ++count_;
}

// Three stages: reduce within groups of about the square root of the size, reduce the groups'
// results to rank 0, and broadcast. Groups are consecutive ranks, so the operator need not commute.
void Planner::by_groups(const Call& call) {
  int width = 1;
  while (width * width < call.size) ++width;
  Call part = call;
  part.pattern = Pattern::reduce;
  part.root = call.rank - (call.rank % width);
  part.stride = 1;
  part.end = std::min(part.root + width, call.size);
  add(part, true);
  part.input = call.output;
  part.root = 0;
  part.stride = width;
  part.end = call.size;
  add(part, true);
  part.pattern = Pattern::broadcast;
  add(part, true);
}

void Planner::reduce_in_shares(const Call& call) {
  const Partition shares = Partition::shares(call.bytes, call.size, call.reducer.element_size());
  const ByteRange own = shares.of(call.rank);
  Call share = call;
  share.pattern = Pattern::reduce_scatter;
  const bool gets_result = call.pattern == Pattern::allreduce || call.is_root();
  share.output = gets_result ? call.output + own.offset : partial_.on_host(own.size);
  share.bytes = own.size;
  share.inputs = share.outputs = shares;
  add(share, true);
  share.pattern = call.pattern == Pattern::allreduce ? Pattern::allgather : Pattern::gather;
  share.input = share.output;
  share.output = call.output;
  add(share, true);
}

// Three stages: a reduce_scatter on each host, an allreduce of each share between the hosts, and an
// allgather on each host. So all ranks share the work and the network, and devices keep their data.
bool Planner::try_in_shares_across_hosts(const Call& call, const job::Group& group,
                                         bool may_have_devices) {
  if (call.pattern != Pattern::allreduce || call.bytes < Offers::kLeastBetweenDevices) return false;
  const int place = group.place_in_cluster();
  if (shares_ == 0) {
    std::vector<int> sizes(group.leaders().size());
    counterparts_.resize(sizes.size());
    for (int rank = 0; rank < call.size; ++rank) {
      const auto cluster = static_cast<std::size_t>(group.cluster_of(rank));
      if (sizes[cluster]++ == place) counterparts_[cluster] = rank;
    }
    shares_ = std::ranges::min(sizes);
  }
  if (shares_ == 1) return false;

  const Partition shares = Partition::shares(call.bytes, shares_, call.reducer.element_size());
  const ByteRange own = shares.of(place);
  Call inside = call;
  inside.pattern = Pattern::reduce_scatter;
  inside.rank = place;
  inside.size = static_cast<int>(group.cluster().size());
  inside.output = call.output + own.offset;
  inside.bytes = own.size;
  inside.inputs = inside.outputs = shares;
  add(inside, true, group.cluster());
  if (own.size != 0) {
    Call across = call;
    across.rank = group.cluster_of(call.rank);
    across.size = static_cast<int>(counterparts_.size());
    across.input = across.output = inside.output;
    across.bytes = own.size;
    add(across, false, counterparts_);
  }
  inside.pattern = Pattern::allgather;
  inside.input = inside.output;
  inside.output = call.output;
  add(inside, true, group.cluster());
  stages_.front().devices_go_by_messages = may_have_devices;
  stages_.at(count_ - 1).devices_go_by_messages = may_have_devices;
  return true;
}

// Three stages: reduce to each host's leader, exchange between the leaders, and broadcast on each
// host. The root is the leader of its host.
void Planner::through_leaders(const Call& call, const job::Group& group) {
  leaders_ = group.leaders();
  leaders_[static_cast<std::size_t>(group.cluster_of(call.root))] = call.root;
  const std::vector<int>& cluster = group.cluster();
  const int leader = leaders_[static_cast<std::size_t>(group.cluster_of(call.rank))];

  Call inside = call;
  inside.rank = group.place_in_cluster();
  inside.size = static_cast<int>(cluster.size());
  inside.root = static_cast<int>(std::ranges::lower_bound(cluster, leader) - cluster.begin());
  Call across = call;
  across.rank = group.cluster_of(call.rank);
  across.size = static_cast<int>(leaders_.size());
  across.root = group.cluster_of(call.root);

  if (inside.size > 1 && call.pattern != Pattern::broadcast) {
    if (call.pattern == Pattern::reduce && call.rank == leader && !call.is_root()) {
      inside.output = partial_.on_host(call.bytes);
    }
    inside.pattern = Pattern::reduce;  // A barrier reduces zero bytes.
    add(inside, true, cluster);
    across.input = inside.output;
  }
  if (call.rank == leader) add(across, false, leaders_);
  if (inside.size > 1 && call.pattern != Pattern::reduce) {
    inside.pattern = Pattern::broadcast;
    inside.input = inside.output;
    add(inside, true, cluster);
  }
}

}  // namespace halyard::collective

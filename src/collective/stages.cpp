#include "collective/stages.hpp"

#include "collective/on_device/device_buffers.hpp"
#include "collective/on_node/node_run.hpp"
#include "memory/shared_arena.hpp"

namespace halyard::collective {
namespace {

// From this size on, a broadcast of a shared buffer between two ranks is a message, of which each
// copies half.
constexpr std::size_t kLeastCopiedByBoth = std::size_t{64} << 10U;
constexpr std::byte kIsShared{1};

// From this size on, data that is on devices at all ranks goes by messages, and so by CUDA IPC.
constexpr std::size_t kLeastBetweenDevices = std::size_t{64} << 10U;
constexpr std::byte kSomeIsOnAHost{1};
constexpr std::byte kSomeIsLarge{2};

bool has_a_way_through_leaders(const Call& call) {
  if (call.pattern == Pattern::barrier || call.pattern == Pattern::broadcast) return true;
  // A cluster's ranks need not follow each other.
  return (call.pattern == Pattern::reduce || call.pattern == Pattern::allreduce) &&
         call.reducer.commutative();
}

}  // namespace

std::span<const Stage> Stages::plan(const Call& call, const Roster& roster, bool may_have_devices) {
  const auto ranks = static_cast<std::size_t>(call.size);
  const std::size_t clusters = roster.leaders().size();
  const bool shares_memory =
      clusters < ranks && call.reducer.element_size() <= NodeRun::kLargestElement;
  const bool on_node = shares_memory && clusters == 1;
  count_ = 0;
  if (on_node && may_have_devices && (call.uneven || call.bytes >= kLeastBetweenDevices)) {
    vote(call);
  } else if (on_node && call.pattern == Pattern::broadcast && ranks == 2 &&
             call.bytes >= kLeastCopiedByBoth) {
    ask_root(call);
  } else if (on_node && reduces_in_shares(call)) {
    allreduce_in_shares(call);
  } else if (shares_memory && !on_node && has_a_way_through_leaders(call)) {
    through_leaders(call, roster);
  } else {
    stages_[count_++] = {&call, on_node};
  }
  return std::span{stages_}.first(count_);
}

void Stages::vote(const Call& call) {
  const std::size_t total = std::max({call.bytes, call.inputs.total(), call.outputs.total()});
  ballot_ = total >= kLeastBetweenDevices ? kSomeIsLarge : std::byte{};
  if (total != 0 && (call.device == nullptr || !call.device->has_no_host_memory())) {
    ballot_ |= kSomeIsOnAHost;
  }
  question_ = Question::devices;
  add({.pattern = Pattern::allreduce,
       .rank = call.rank,
       .size = call.size,
       .input = &ballot_,
       .output = &ballot_,
       .bytes = 1,
       .reducer = {bit_or, element_type_of<std::byte>}},
      true);
}

void Stages::ask_root(const Call& call) {
  const bool is_shared = call.is_root() && SharedArena::place_of({call.input, call.bytes});
  ballot_ = is_shared ? kIsShared : std::byte{};
  question_ = Question::shared_buffer;
  add({.pattern = Pattern::broadcast,
       .rank = call.rank,
       .size = call.size,
       .root = call.root,
       .input = &ballot_,
       .output = &ballot_,
       .bytes = 1},
      true);
}

std::span<const Stage> Stages::plan_by_vote(const Call& call, const Roster& roster) {
  const bool was_on_devices = std::exchange(question_, Question::none) == Question::devices;
  if (was_on_devices && ballot_ != kSomeIsLarge) return plan(call, roster, false);
  stages_.front() = {&call, !was_on_devices && ballot_ != kIsShared};
  return std::span{stages_}.first(1);
}

void Stages::add(const Call& call, bool on_node, std::span<const int> members) {
  calls_.at(count_) = call;
  stages_.at(count_) = {&calls_.at(count_), on_node, members};
  ++count_;
}

void Stages::allreduce_in_shares(const Call& call) {
  const Layout shares = Layout::shares(call.bytes, call.size, call.reducer.element_size());
  const Extent own = shares.of(call.rank);
  Call share = call;
  share.pattern = Pattern::reduce_scatter;
  share.output += own.offset;
  share.bytes = own.size;
  share.inputs = share.outputs = shares;
  add(share, true);
  share.pattern = Pattern::allgather;
  share.input = share.output;
  share.output = call.output;
  add(share, true);
}

// In on each host, across between the hosts, and out on each host. The root leads its cluster.
void Stages::through_leaders(const Call& call, const Roster& roster) {
  leaders_ = roster.leaders();
  leaders_[static_cast<std::size_t>(roster.cluster_of(call.root))] = call.root;
  const std::vector<int>& cluster = roster.cluster();
  const int leader = leaders_[static_cast<std::size_t>(roster.cluster_of(call.rank))];

  Call inside = call;
  inside.rank = roster.place_in_cluster();
  inside.size = static_cast<int>(cluster.size());
  inside.root = static_cast<int>(std::ranges::lower_bound(cluster, leader) - cluster.begin());
  Call across = call;
  across.rank = roster.cluster_of(call.rank);
  across.size = static_cast<int>(leaders_.size());
  across.root = roster.cluster_of(call.root);

  if (inside.size > 1 && call.pattern != Pattern::broadcast) {
    if (call.pattern == Pattern::reduce && call.rank == leader && !call.is_root()) {
      inside.output = partial_.on_host(call.bytes);
    }
    inside.pattern = call.reduces() ? Pattern::reduce : Pattern::barrier;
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

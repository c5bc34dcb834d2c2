#include "collective/planner.hpp"

#include "collective/across_hosts/two_levels.hpp"
#include "collective/on_node/node_run.hpp"

namespace halyard::collective {
namespace {

// From this size on, a broadcast of a shared buffer between two ranks is a message, of which each
// copies half.
constexpr std::size_t kLeastCopiedByBoth = std::size_t{64} << 10U;

// Three stages: reduce within groups of about the square root of the size, reduce the groups'
// results to rank 0, and broadcast. Groups are consecutive ranks, so the operator need not commute.
void by_groups(const Call& call, Plan& plan) {
  int width = 1;
  while (width * width < call.size) ++width;
  Call part = call;
  part.pattern = Pattern::reduce;
  part.root = call.rank - (call.rank % width);
  part.stride = 1;
  part.end = std::min(part.root + width, call.size);
  plan.add(part, Stage::Way::on_node);
  part.input = call.output;
  part.root = 0;
  part.stride = width;
  part.end = call.size;
  plan.add(part, Stage::Way::on_node);
  part.pattern = Pattern::broadcast;
  plan.add(part, Stage::Way::on_node);
}

void reduce_in_shares(const Call& call, Plan& plan) {
  const Partition shares = Partition::shares(call.bytes, call.size, call.reducer.element_size());
  const ByteRange own = shares.of(call.rank);
  Call share = call;
  share.pattern = Pattern::reduce_scatter;
  const bool gets_result = call.pattern == Pattern::allreduce || call.is_root();
  share.output = gets_result ? call.output + own.offset : plan.scratch.on_host(own.size);
  share.bytes = own.size;
  share.inputs = share.outputs = shares;
  plan.add(share, Stage::Way::on_node);
  share.pattern = call.pattern == Pattern::allreduce ? Pattern::allgather : Pattern::gather;
  share.input = share.output;
  share.output = call.output;
  plan.add(share, Stage::Way::on_node);
}

// Not inlined, so that a call on one host does not pay for its registers.
[[gnu::noinline]] HostLayout layout_of(const job::Group& group) {
  std::vector<std::vector<int>> ranks(group.leaders().size());
  for (int rank = 0; rank < group.size(); ++rank)
    ranks[static_cast<std::size_t>(group.cluster_of(rank))].push_back(rank);
  return HostLayout{std::move(ranks)};
}

}  // namespace

bool Planner::shares_memory(const Call& call) const {
  return std::ssize(group_.leaders()) < call.size &&
         call.reducer.element_size() <= NodeRun::kLargestElement;
}

std::size_t Planner::divide(const Call& call) {
  slicing_.reset();
  if (group_.leaders().size() == 1 || !shares_memory(call)) return 1;
  if (!layout_) layout_ = layout_of(group_);
  slicing_ = Slicing::of(call, *layout_, may_have_devices_);
  return slicing_ ? slicing_->slices : 1;
}

void Planner::plan(const Call& call, std::size_t slice, Plan& plan) const {
  plan.clear();
  if (slicing_ && layout_) {
    TwoLevels::write({group_, *layout_, *slicing_, may_have_devices_}, call, slice, plan);
  } else if (group_.leaders().size() == 1 && shares_memory(call) &&
             !(is_scan(call) && is_too_wide(call))) {
    on_one_host(call, plan);
  } else {
    plan.add_whole(call, Stage::Way::messages);
  }
}

void Planner::on_one_host(const Call& call, Plan& plan) const {
  if (is_too_wide(call)) {
    by_groups(call, plan);
  } else if (reduces_in_shares(call)) {
    reduce_in_shares(call, plan);
  } else {
    plan.add_whole(call, Stage::Way::on_node);
  }
  Stage& first = plan.stages.front();
  first.devices_go_by_messages =
      may_have_devices_ && (call.uneven || call.bytes >= Offers::kLeastBetweenDevices);
  first.shared_root_goes_by_messages =
      call.pattern == Pattern::broadcast && call.size == 2 && call.bytes >= kLeastCopiedByBoth;
}

// On one host the whole call goes by messages, and across hosts only the stage on this one.
std::span<Stage> Planner::plan_by_messages(const Call& call, std::span<Stage> left) {
  if (left.front().members.empty()) {
    left.front() = {.call = &call};
    return left.first(1);
  }
  left.front().way = Stage::Way::messages;
  return left;
}

}  // namespace halyard::collective

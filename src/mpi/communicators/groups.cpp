#include <algorithm>

#include "mpi/arguments.hpp"
#include "mpi/communicators/group.hpp"
#include "mpi/entry.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {

constinit Table<MPI_Group, std::shared_ptr<const RankSet>> groups;

RankSet::RankSet(std::vector<int> world_ranks, std::weak_ptr<Session> session)
    : members_{std::move(world_ranks)}, session_{std::move(session)} {
  for (int rank = 0; const int member : members_) ranks_.emplace(member, rank++);
}

int RankSet::rank_of(int world_rank) const {
  const auto found = ranks_.find(world_rank);
  return found == ranks_.end() ? MPI_UNDEFINED : found->second;
}

int RankSet::compare(const RankSet& other) const {
  if (members_ == other.members_) return MPI_IDENT;
  const auto is_shared = [&](int member) { return other.ranks_.contains(member); };
  return size() == other.size() && std::ranges::all_of(members_, is_shared) ? MPI_SIMILAR
                                                                            : MPI_UNEQUAL;
}

MPI_Group make_group(std::vector<int> world_ranks, const std::shared_ptr<Session>& session) {
  return world_ranks.empty()
             ? MPI_GROUP_EMPTY
             : groups.add(std::make_shared<RankSet>(std::move(world_ranks), session));
}

namespace {

[[gnu::constructor]] void define_empty_group() {
  groups.define(MPI_GROUP_EMPTY, std::make_shared<RankSet>(std::vector<int>{}));
}

/// The members of `group` that are in `other` if `keeps_shared`, and otherwise those that are not.
std::vector<int> sift(const RankSet& group, const RankSet& other, bool keeps_shared) {
  std::vector<int> kept = group.members();
  std::erase_if(
      kept, [&](int member) { return (other.rank_of(member) != MPI_UNDEFINED) != keeps_shared; });
  return kept;
}

std::vector<int> pick(const RankSet& group, std::span<const int> ranks) {
  std::vector<bool> is_picked(group.members().size());
  std::vector<int> members;
  for (const int rank : ranks) {
    check_rank(rank, group.size(), "a rank");
    const auto index = static_cast<std::size_t>(rank);
    if (is_picked[index]) fail(MPI_ERR_RANK, "rank ", rank, " is named twice");
    is_picked[index] = true;
    members.push_back(group.members()[index]);
  }
  return members;
}

std::vector<int> pick(const RankSet& group, std::span<int[3]> ranges) {
  std::vector<int> ranks;
  for (const auto& [first, last, stride] : ranges) {
    if (stride == 0 || (stride > 0 ? last < first : last > first))
      fail(MPI_ERR_ARG, "steps of ", stride, " do not lead from ", first, " to ", last);
    for (MPI_Count rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
      check_rank(ranks.emplace_back(static_cast<int>(rank)), group.size(), "a rank");
    }
  }
  return pick(group, ranks);
}

void Group_rank(MPI_Group group, int* rank) { at(rank) = groups[group]->rank_of(world.rank); }
void Group_size(MPI_Group group, int* size) { at(size) = groups[group]->size(); }

void Group_compare(MPI_Group one, MPI_Group other, int* result) {
  at(result) = groups[one]->compare(*groups[other]);
}

void Group_translate_ranks(MPI_Group from, int count, const int* ranks, MPI_Group to,
                           int* results) {
  const RankSet& source = *groups[from];
  const RankSet& target = *groups[to];
  std::ranges::transform(array_of(ranks, count), array_of(results, count).begin(), [&](int rank) {
    if (rank == MPI_PROC_NULL) return rank;
    check_rank(rank, source.size(), "a rank");
    return target.rank_of(source.members()[static_cast<std::size_t>(rank)]);
  });
}

void Group_incl(MPI_Group group, int count, auto* ranks, MPI_Group* made) {
  at(made) = make_group(pick(*groups[group], array_of(ranks, count)), groups[group]->session());
}

void Group_excl(MPI_Group group, int count, auto* ranks, MPI_Group* made) {
  const RankSet left_out{pick(*groups[group], array_of(ranks, count))};
  at(made) = make_group(sift(*groups[group], left_out, false), groups[group]->session());
}

void Group_range_incl(auto... arguments) { Group_incl(arguments...); }
void Group_range_excl(auto... arguments) { Group_excl(arguments...); }

void Group_union(MPI_Group one, MPI_Group other, MPI_Group* made) {
  std::vector<int> members = groups[one]->members();
  std::ranges::copy(sift(*groups[other], *groups[one], false), std::back_inserter(members));
  at(made) =
      make_group(std::move(members), groups[one == MPI_GROUP_EMPTY ? other : one]->session());
}

void Group_intersection(MPI_Group one, MPI_Group other, MPI_Group* made) {
  at(made) = make_group(sift(*groups[one], *groups[other], true), groups[one]->session());
}

void Group_difference(MPI_Group one, MPI_Group other, MPI_Group* made) {
  at(made) = make_group(sift(*groups[one], *groups[other], false), groups[one]->session());
}

// The functions above may give MPI_GROUP_EMPTY, which programs then free like any other.
void Group_free(MPI_Group* group) {
  if (at(group) != MPI_GROUP_EMPTY) groups.take(*group);
  *group = MPI_GROUP_NULL;
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_GROUPS)

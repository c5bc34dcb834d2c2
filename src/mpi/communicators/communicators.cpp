#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "mpi/communicators/making.hpp"
#include "mpi/communicators/session.hpp"
#include "mpi/entry.hpp"
#include "mpi/environment.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {

namespace {

/// `native` has some of the parent's ranks. If that is an inter-communicator, they must have kept
/// the order of its groups, and the result is null unless both have some.
MPI_Comm publish_part(const Comm& parent, const std::shared_ptr<Comm>& part, Communicator native) {
  if (!native) return MPI_COMM_NULL;
  if (parent.is_inter()) {
    std::vector<int> local;
    std::vector<int> remote;
    for (const int process : processes_in(native, *parent.place))
      (parent.group->rank_of(process) == MPI_UNDEFINED ? remote : local).push_back(process);
    if (remote.empty()) return MPI_COMM_NULL;
    part->first_peer = parent.first_peer == 0 ? 0 : static_cast<int>(local.size());
    part->group = std::make_shared<RankSet>(std::move(local), parent.session);
    part->remote_group = std::make_shared<RankSet>(std::move(remote), parent.session);
  }
  return publish_comm(part, std::move(native));
}

/// A collective if `parent` is an inter-communicator.
int native_key(const Comm& parent, int key) {
  if (!parent.is_inter()) return key;
  const int boundary = parent.first_peer == 0 ? parent.peers : parent.first_peer;
  return communicator::key_within_group(parent.native, boundary, key);
}

struct Duplicating {
  using Result = Communicator;

  Duplicating(MPI_Comm handle, MPI_Info info, MPI_Comm* place) : comm{comm_of(handle)} {
    MPI_Comm& made = at(place);
    check_info(info);
    made = MPI_COMM_NULL;
    copy = next_child_of(comm);
    copy->group = comm.group;
    copy->remote_group = comm.remote_group;
    copy->first_peer = comm.first_peer;
    copy->topology = comm.topology;
    copy_attributes(handle, *copy);
    made = copy->handle = communicators.add(copy);
  }

  static bool has_peer() { return true; }

  [[nodiscard]] detail::SplitDescriptor prepare() const {
    return {.target = comm.target, .what = detail::Collective::dup, .options = {}};
  }

  void finish(detail::RequestOf<Result>& request, MPI_Status* /*status*/) {
    if (request.error) communicators.take(copy->handle);
    check(request.error);
    copy->become(std::move(request.result));
  }

  static FinalizePolicy finalize_policy() { return FinalizePolicy::nothing; }

  Comm& comm;
  std::shared_ptr<Comm> copy;
};

constexpr auto with_info = [](auto... given) { return Duplicating{given...}; };
constexpr auto without_info = [](MPI_Comm comm, MPI_Comm* made) {
  return Duplicating{comm, MPI_INFO_NULL, made};
};

// A copy that fails is freed, so its handle must not reach the program.
void Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* made) {
  MPI_Comm copy = at(made) = MPI_COMM_NULL;
  perform(Duplicating{comm, info, &copy});
  *made = copy;
}

void Comm_dup(MPI_Comm comm, MPI_Comm* made) { Comm_dup_with_info(comm, MPI_INFO_NULL, made); }
constexpr auto Comm_idup = nonblocking<without_info>;
constexpr auto Comm_idup_with_info = nonblocking<with_info>;

void Comm_rank(MPI_Comm comm, int* rank) { at(rank) = comm_of(comm).rank; }
void Comm_size(MPI_Comm comm, int* size) { at(size) = comm_of(comm).size; }
void Comm_group(MPI_Comm comm, MPI_Group* group) { at(group) = groups.add(comm_of(comm).group); }
void Comm_get_parent(MPI_Comm* parent) { at(parent) = MPI_COMM_NULL; }

void Comm_test_inter(MPI_Comm comm, int* flag) { put_flag(flag, comm_of(comm).is_inter()); }

void Comm_compare(MPI_Comm one_handle, MPI_Comm other_handle, int* result) {
  static_assert(MPI_IDENT < MPI_CONGRUENT && MPI_CONGRUENT < MPI_SIMILAR &&
                MPI_SIMILAR < MPI_UNEQUAL);
  const Comm& one = comm_of(one_handle);
  const Comm& other = comm_of(other_handle);
  int likeness = std::max<int>(one.group->compare(*other.group),
                               one_handle == other_handle ? MPI_IDENT : MPI_CONGRUENT);
  if (one.is_inter() && other.is_inter())
    likeness = std::max(likeness, one.remote_group->compare(*other.remote_group));
  at(result) = one.is_inter() == other.is_inter() ? likeness : MPI_UNEQUAL;
}

void Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* made) {
  at(made) = MPI_COMM_NULL;
  *made = split(comm_of(comm), color, key);
}

/// Processes have the same color if the process set of that name is the same for them.
int color_of_set(const Comm& comm, std::string_view name) {
  if (names_set(name, kSelfSet)) return comm.native.size() + comm.native.rank();
  if (!names_set(name, kWorldSet)) return MPI_UNDEFINED;
  const std::vector<int> all = processes_in(comm.native, *comm.place);
  const auto first = std::ranges::find_if(all, [](int process) { return process < world.size; });
  return static_cast<int>(first - all.begin());
}

void Comm_split_type(MPI_Comm handle, int type, int key, MPI_Info info, MPI_Comm* made) {
  Comm& comm = comm_of(handle);
  at(made) = MPI_COMM_NULL;
  if (type != MPI_UNDEFINED &&
      (type < MPI_COMM_TYPE_SHARED || type > MPI_COMM_TYPE_RESOURCE_GUIDED))
    fail(MPI_ERR_ARG, "the type of split is ", type);
  const bool is_guided = type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED;
  const std::string resource = hint_in(info, "mpi_hw_resource_type").value_or("");
  const bool by_host =
      is_guided && (is_word(resource, "mpi_shared_memory") || is_word(resource, kHostResource));
  int color = MPI_UNDEFINED;
  if (type == MPI_COMM_TYPE_SHARED || by_host) {
    color = communicator::node_of(comm.native);
  } else if (type == MPI_COMM_TYPE_RESOURCE_GUIDED && comm.session != nullptr) {
    color = color_of_set(comm, hint_in(info, "mpi_pset_name").value_or(""));
  }
  *made = split(comm, color, key);
}

const RankSet& subgroup_of(const Comm& comm, MPI_Group handle) {
  const RankSet& group = *groups[handle];
  for (const int member : group.members()) {
    if (comm.group->rank_of(member) == MPI_UNDEFINED)
      fail(MPI_ERR_GROUP, "rank ", member,
           " of the world is in the group but not the communicator");
  }
  return group;
}

void Comm_create(MPI_Comm comm, MPI_Group handle, MPI_Comm* made) {
  const Comm& parent = comm_of(comm);
  const RankSet& group = subgroup_of(parent, handle);
  const int rank = group.rank_of(world.rank);
  if (rank == MPI_UNDEFINED) return Comm_split(comm, MPI_UNDEFINED, 0, made);
  const int color = parent.is_inter() ? 0 : parent.group->rank_of(group.members().front());
  Comm_split(comm, color, rank, made);
}

void Comm_create_group(MPI_Comm comm, MPI_Group handle, int tag, MPI_Comm* made) {
  const Comm& parent = intra_comm_of(comm);
  const RankSet& group = subgroup_of(parent, handle);
  checked_count(tag, "the tag", MPI_ERR_TAG);
  at(made) = MPI_COMM_NULL;
  if (group.rank_of(world.rank) == MPI_UNDEFINED) return;
  const std::vector<int> parents_ranks = communicator::job_ranks_of(parent.native);
  std::vector<int> ranks = group.members();
  for (int& rank : ranks)
    rank = parents_ranks[static_cast<std::size_t>(parent.group->rank_of(rank))];
  std::size_t lineage = descendant_of(parent, ~static_cast<std::size_t>(tag));
  boost::hash_combine(lineage, ranks);
  *made = publish_comm(
      child_of(parent, lineage),
      communicator::form_among(parent.native, parent.place->all, ranks, tag_from(lineage)));
}

void Comm_free(MPI_Comm* handle) { free_comm(handle, nullptr); }

void Comm_set_info(MPI_Comm comm, MPI_Info info) {
  comm_of(comm);
  check_info(info);
}

void Comm_get_info(MPI_Comm comm, MPI_Info* info) {
  comm_of(comm);
  MPI_Info& made = at(info);
  made = make_info({{"mpi_memory_alloc_kinds", memory_alloc_kinds()}});
}

}  // namespace

MPI_Comm split(Comm& parent, int color, int key) {
  if (color != MPI_UNDEFINED) checked_count(color, "the color", MPI_ERR_ARG);
  const std::shared_ptr<Comm> child = next_child_of(parent);
  key = native_key(parent, key);
  return publish_part(parent, child,
                      parent.native.split(color == MPI_UNDEFINED ? no_color : color, key));
}

MPI_Comm shrink(Comm& parent) {
  std::size_t lineage = descendant_of(parent, 0);
  boost::hash_combine(lineage, ++parent.shrinks);
  MPI_Comm made = publish_part(parent, child_of(parent, lineage), parent.native.shrink());
  if (made == MPI_COMM_NULL) fail(MPIX_ERR_PROC_FAILED, "no rank of the remote group is left");
  return made;
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_COMMUNICATORS)

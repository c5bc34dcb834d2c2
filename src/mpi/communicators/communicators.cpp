#include <boost/container_hash/hash.hpp>
#include <climits>

#include "mpi/entry.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {

constinit Table<MPI_Comm, std::shared_ptr<Comm>> communicators;

void Comm::become(Communicator made) {
  native = std::move(made);
  rank = native.rank();
  size = peers = native.size();
  own_sends = world.thread_level == MPI_THREAD_MULTIPLE ? detail::OwnSends::yes
                                                        : detail::OwnSends::if_any_so_far;
  if (group == nullptr) group = std::make_shared<RankSet>(communicator::job_ranks_of(native));
  target = communicator::target_of(native);
  set_errhandler(errhandler);
}

void Comm::set_errhandler(MPI_Errhandler handler) {
  errhandler = handler;
  if (target != nullptr) communicator::set_fails_at_any_death(native, is_fatal(handler));
}

namespace {

/// A copy of the world over which MPI_Comm_create_group communicates, so that the program's
/// receives cannot match its messages.
constinit Communicator* meeting_place = nullptr;

std::size_t descendant_of(const Comm& parent, std::size_t number) {
  std::size_t lineage = parent.lineage;
  boost::hash_combine(lineage, number);
  return lineage;
}

std::shared_ptr<Comm> child_of(const Comm& parent, std::size_t lineage) {
  auto child = std::make_shared<Comm>();
  child->lineage = lineage;
  child->errhandler = parent.errhandler.load();
  return child;
}

/// For a communicator that is made by a collective of all the parent's ranks.
std::shared_ptr<Comm> next_child_of(Comm& parent) {
  return child_of(parent, descendant_of(parent, ++parent.children));
}

MPI_Comm publish(const std::shared_ptr<Comm>& comm) {
  return comm->handle = communicators.add(comm);
}

MPI_Comm publish(const std::shared_ptr<Comm>& comm, Communicator native) {
  if (!native) return MPI_COMM_NULL;
  comm->become(std::move(native));
  return publish(comm);
}

struct Duplicating {
  using Result = Communicator;

  Duplicating(MPI_Comm handle, MPI_Info info, MPI_Comm* place) : comm{comm_of(handle)} {
    MPI_Comm& made = at(place);
    check_info(info);
    made = MPI_COMM_NULL;
    copy = next_child_of(comm);
    copy->group = comm.group;
    copy->topology = comm.topology;
    copy_attributes(handle, *copy);
    made = publish(copy);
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

void Comm_test_inter(MPI_Comm comm, int* flag) {
  comm_of(comm);
  put_flag(flag, false);
}

void Comm_compare(MPI_Comm one, MPI_Comm other, int* result) {
  const int by_groups = comm_of(one).group->compare(*comm_of(other).group);
  at(result) = by_groups == MPI_IDENT && one != other ? MPI_CONGRUENT : by_groups;
}

void Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* made) {
  at(made) = MPI_COMM_NULL;
  *made = split(comm_of(comm), color, key);
}

// Splits twice, by host and then by color, because ranks that pass MPI_UNDEFINED must take part in
// the same collectives as the others.
void Comm_split_type(MPI_Comm handle, int type, int key, MPI_Info info, MPI_Comm* made) {
  Comm& comm = comm_of(handle);
  at(made) = MPI_COMM_NULL;
  if (type != MPI_UNDEFINED &&
      (type < MPI_COMM_TYPE_SHARED || type > MPI_COMM_TYPE_RESOURCE_GUIDED))
    fail(MPI_ERR_ARG, "the type of split is ", type);
  const bool is_guided = type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED;
  const bool by_host = hint_in(info, "mpi_hw_resource_type") == "mpi_shared_memory" && is_guided;
  const int color = type == MPI_COMM_TYPE_SHARED || by_host ? 0 : no_color;
  const std::shared_ptr<Comm> child = next_child_of(comm);
  Communicator host = comm.native.split_shared();
  Communicator part;
  communicator::run_on_behalf_of(comm.native, host, [&] { part = host.split(color, key); });
  *made = publish(child, std::move(part));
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
  const RankSet& group = subgroup_of(comm_of(comm), handle);
  const int rank = group.rank_of(world.rank);
  Comm_split(comm, rank == MPI_UNDEFINED ? rank : group.members().front(), rank, made);
}

void Comm_create_group(MPI_Comm comm, MPI_Group handle, int tag, MPI_Comm* made) {
  const Comm& parent = comm_of(comm);
  const RankSet& group = subgroup_of(parent, handle);
  checked_count(tag, "the tag", MPI_ERR_TAG);
  at(made) = MPI_COMM_NULL;
  if (group.rank_of(world.rank) == MPI_UNDEFINED) return;
  std::size_t lineage = descendant_of(parent, ~static_cast<std::size_t>(tag));
  boost::hash_combine(lineage, group.members());
  const auto own_tag = static_cast<int>(lineage % INT_MAX);
  *made = publish(child_of(parent, lineage), communicator::form_among(parent.native, *meeting_place,
                                                                      group.members(), own_tag));
}

void Comm_free(MPI_Comm* handle) {
  // Destructors of global objects call this after MPI_Finalize, which has freed everything.
  if (world.phase == Phase::over) {
    at(handle) = MPI_COMM_NULL;
    return;
  }
  const Comm& comm = comm_of(at(handle));
  try {
    decltype(communicators)::require_made(*handle);
    delete_attributes(*handle);
  } catch (Fault& fault) {
    fault.culprit = comm.as_culprit();
    throw;
  }
  keep_for_requests(communicators.take(*handle));
}

void Comm_set_info(MPI_Comm comm, MPI_Info info) {
  comm_of(comm);
  check_info(info);
}

void Comm_get_info(MPI_Comm comm, MPI_Info* info) {
  comm_of(comm);
  at(info) = make_info();
}

void define(MPI_Comm handle, const char* name, Communicator native) {
  auto comm = std::make_shared<Comm>();
  comm->handle = handle;
  comm->name = name;
  comm->lineage = reinterpret_cast<std::size_t>(handle);
  comm->become(std::move(native));
  communicators.define(handle, std::move(comm));
}

}  // namespace

void open_communicators(Communicator everyone) {
  auto copy = std::make_unique<Communicator>(everyone.dup());
  define(MPI_COMM_SELF, "MPI_COMM_SELF",
         communicator::form_among(everyone, *copy, std::array{world.rank}, 0));
  define(MPI_COMM_WORLD, "MPI_COMM_WORLD", std::move(everyone));
  meeting_place = copy.release();
}

void close_communicators() {
  communicators.clear();
  delete std::exchange(meeting_place, nullptr);
}

MPI_Comm split(Comm& parent, int color, int key) {
  if (color != MPI_UNDEFINED) checked_count(color, "the color", MPI_ERR_ARG);
  return publish(next_child_of(parent),
                 parent.native.split(color == MPI_UNDEFINED ? no_color : color, key));
}

MPI_Comm shrink(Comm& parent) {
  std::size_t lineage = descendant_of(parent, 0);
  boost::hash_combine(lineage, ++parent.shrinks);
  return publish(child_of(parent, lineage), parent.native.shrink());
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_COMMUNICATORS)

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <numeric>

#include "mpi/arguments.hpp"
#include "mpi/communicators/making.hpp"
#include "mpi/communicators/session.hpp"
#include "mpi/entry.hpp"
#include "mpi/environment.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {
namespace {

constexpr std::array kProcessSets{kWorldSet, kSelfSet};

using NamedLevel = std::pair<int, std::string_view>;
constexpr std::array kThreadLevels{NamedLevel{MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
                                   NamedLevel{MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
                                   NamedLevel{MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
                                   NamedLevel{MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"}};

int thread_level_in(MPI_Info info) {
  const std::optional<std::string> name = hint_in(info, "thread_level");
  if (!name) return MPI_THREAD_MULTIPLE;
  const auto* const found = std::ranges::find_if(
      kThreadLevels, [&](const NamedLevel& level) { return is_word(*name, level.second); });
  if (found == kThreadLevels.end()) fail(MPI_ERR_ARG, "'", *name, "' is no thread level");
  return found->first;
}

void Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session* made) {
  raising_on({.session = MPI_SESSION_NULL, .handler = checked_session_handler(handler)}, [&] {
    at(made) = MPI_SESSION_NULL;
    const auto session = std::make_shared<Session>();
    session->errhandler = handler;
    session->thread_level = thread_level_in(info);
    start_for_session();
    *made = sessions.add(session);
  });
}

void Session_finalize(MPI_Session* handle) {
  const std::shared_ptr<Session> session = sessions.take(at(handle));
  session->send_buffer = nullptr;
  finish_freed_sends_of(session.get());
  stop_for_session();
}

void Session_get_info(MPI_Session session, MPI_Info* info) {
  const auto* const level =
      std::ranges::find(kThreadLevels, sessions[session]->thread_level, &NamedLevel::first);
  MPI_Info& made = at(info);
  made = make_info({{"thread_level", std::string{level->second}},
                    {"mpi_memory_alloc_kinds", memory_alloc_kinds()}});
}

void Session_get_num_psets(MPI_Session session, MPI_Info info, int* count) {
  std::ignore = sessions[session];
  check_info(info);
  put_count(count, std::ssize(kProcessSets));
}

void Session_get_nth_pset(MPI_Session session, MPI_Info info, int index, int* room, char* name) {
  std::ignore = sessions[session];
  check_info(info);
  if (index < 0 || index >= std::ssize(kProcessSets))
    fail(MPI_ERR_ARG, "there is no process set number ", index, " among ", kProcessSets.size());
  const std::string_view set = kProcessSets.at(static_cast<std::size_t>(index));
  if (checked_count(at(room), "the length", MPI_ERR_ARG) != 0)
    put_text(name, set, static_cast<std::size_t>(*room));
  *room = static_cast<int>(set.size()) + 1;
}

std::vector<int> members_of_set(const char* name) {
  if (names_set(&at(name), kSelfSet)) return {world.rank};
  if (!names_set(name, kWorldSet)) fail(MPI_ERR_ARG, "there is no process set '", name, "'");
  std::vector<int> all(static_cast<std::size_t>(world.size));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void Session_get_pset_info(MPI_Session session, const char* name, MPI_Info* info) {
  std::ignore = sessions[session];
  MPI_Info& made = at(info);
  made = make_info({{"mpi_size", std::to_string(members_of_set(name).size())}});
}

void Group_from_session_pset(MPI_Session handle, const char* name, MPI_Group* group) {
  const std::shared_ptr<Session>& session = sessions[handle];
  MPI_Group& made = at(group);
  made = make_group(members_of_set(name), session);
}

std::size_t digest_of_tag(const char* tag) {
  const std::string_view text = &at(tag);
  if (text.size() >= MPI_MAX_STRINGTAG_LEN)
    fail(MPI_ERR_ARG, "the tag has ", text.size(), " characters");
  return boost::hash_range(text.begin(), text.end());
}

int world_rank_of(int process) {
  if (process >= world.size) fail(MPI_ERR_GROUP, "the group has a process of another job");
  return process;
}

/// It has no handle.
std::shared_ptr<Comm> comm_from_group(MPI_Group handle, std::size_t lineage,
                                      MPI_Errhandler handler) {
  const std::shared_ptr<const RankSet> group = groups[handle];
  if (group->rank_of(world.rank) == MPI_UNDEFINED)
    fail(MPI_ERR_GROUP, "this process is not in the group");
  std::ignore = running_worker();
  for (const int member : group->members()) boost::hash_combine(lineage, world_rank_of(member));
  auto comm = std::make_shared<Comm>();
  comm->lineage = lineage;
  comm->errhandler = handler;
  comm->session = group->session();
  comm->group = group;
  const Communicator& everyone = home_place()->all;
  comm->become(communicator::form_among(everyone, everyone, group->members(), tag_from(lineage)));
  return comm;
}

void Comm_create_from_group(MPI_Group group, const char* tag, MPI_Info info, MPI_Errhandler handler,
                            MPI_Comm* made) {
  raising_on({.comm = MPI_COMM_NULL, .handler = checked_comm_handler(handler)}, [&] {
    at(made) = MPI_COMM_NULL;
    check_info(info);
    const std::size_t digest = digest_of_tag(tag);
    if (groups[group]->size() == 0) return;
    const std::shared_ptr<Comm> comm = comm_from_group(group, digest, handler);
    *made = comm->handle = communicators.add(comm);
  });
}

void Intercomm_create_from_groups(MPI_Group group, int leader, MPI_Group remote_group,
                                  int remote_leader, const char* tag, MPI_Info info,
                                  MPI_Errhandler handler, MPI_Comm* made) {
  raising_on({.comm = MPI_COMM_NULL, .handler = checked_comm_handler(handler)}, [&] {
    at(made) = MPI_COMM_NULL;
    check_info(info);
    const std::size_t digest = ~digest_of_tag(tag);
    if (group == MPI_GROUP_EMPTY || remote_group == MPI_GROUP_EMPTY) return;
    check_rank(leader, groups[group]->size(), "the local leader");
    const std::shared_ptr<Comm> local = comm_from_group(group, digest, handler);
    *made = bridge_from(*local, leader, [&] {
      const RankSet& remote = *groups[remote_group];
      check_rank(remote_leader, remote.size(), "the remote leader");
      const int other = world_rank_of(remote.members()[static_cast<std::size_t>(remote_leader)]);
      if (local->group->rank_of(other) != MPI_UNDEFINED)
        fail(MPI_ERR_RANK, "the remote leader is in the local group");
      return communicator::swap_with(local->native, home_place()->all, other, tag_from(digest));
    });
  });
}

void Get_hw_resource_info(MPI_Info* info) {
  MPI_Info& made = at(info);
  made = make_info({{std::string{kHostResource}, "true"}});
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_SESSIONS)

#include <boost/container_hash/hash.hpp>

#include "mpi/arguments.hpp"
#include "mpi/communicators/making.hpp"
#include "mpi/entry.hpp"

namespace halyard::mpi {

MPI_Comm bridge_from(const Comm& local, int leader,
                     std::function<communicator::Swap()> reach_other_leader) {
  communicator::Bridge bridge = communicator::bridge(
      {local.native, local.place, leader, std::move(reach_other_leader)}, home_place());
  const std::shared_ptr<Comm> made = child_of(local, bridge.nonce);
  made->place = std::move(bridge.place);
  std::vector<int> remote = processes_in(bridge.both, *made->place);
  const auto own = bridge.is_own_group_first ? remote.begin() : remote.end() - local.size;
  remote.erase(own, own + local.size);
  made->group = local.group;
  made->remote_group = std::make_shared<RankSet>(std::move(remote), local.session);
  made->first_peer = bridge.is_own_group_first ? local.size : 0;
  return publish_comm(made, std::move(bridge.both));
}

namespace {

Comm& inter_comm_of(MPI_Comm handle) {
  Comm& comm = comm_of(handle);
  if (!comm.is_inter()) fail(MPI_ERR_COMM, "this function needs an inter-communicator");
  return comm;
}

void Comm_remote_size(MPI_Comm comm, int* size) { at(size) = inter_comm_of(comm).peers; }

void Comm_remote_group(MPI_Comm comm, MPI_Group* group) {
  MPI_Group& made = at(group);
  made = groups.add(inter_comm_of(comm).remote_group);
}

void Intercomm_create(MPI_Comm handle, int leader, MPI_Comm peer_handle, int remote_leader, int tag,
                      MPI_Comm* made) {
  const Comm& local = intra_comm_of(handle);
  at(made) = MPI_COMM_NULL;
  check_rank(leader, local.size, "the local leader");
  *made = bridge_from(local, leader, [&] {
    const Comm& peer = comm_of(peer_handle);
    check_rank(remote_leader, peer.peers, "the remote leader");
    checked_count(tag, "the tag", MPI_ERR_TAG);
    const auto index = static_cast<std::size_t>(remote_leader);
    const int process = (peer.is_inter() ? peer.remote_group : peer.group)->members()[index];
    if (local.group->rank_of(process) != MPI_UNDEFINED)
      fail(MPI_ERR_RANK, "the remote leader is in the local group");
    std::size_t digest = ~peer.lineage;
    boost::hash_combine(digest, tag);
    const int job_rank =
        communicator::job_ranks_of(peer.native)[static_cast<std::size_t>(peer.first_peer) + index];
    return communicator::swap_with(peer.native, peer.place->all, job_rank, tag_from(digest));
  });
}

void Intercomm_merge(MPI_Comm handle, int is_high, MPI_Comm* made) {
  Comm& comm = inter_comm_of(handle);
  at(made) = MPI_COMM_NULL;
  const std::shared_ptr<Comm> merged = next_child_of(comm);
  *made = publish_comm(merged, comm.native.split(0, is_high != 0 ? 1 : 0));
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_INTER_COMMUNICATORS)

// The life of a communicator: how it is made, published and freed.

#include "mpi/communicators/making.hpp"

#include <boost/container_hash/hash.hpp>

#include "mpi/communicators/session.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {
namespace {

void define_comm(MPI_Comm handle, const char* name, Communicator native) {
  auto comm = std::make_shared<Comm>();
  comm->handle = handle;
  comm->name = name;
  comm->lineage = reinterpret_cast<std::size_t>(handle);
  comm->become(std::move(native));
  communicators.define(handle, std::move(comm));
}

}  // namespace

constinit Table<MPI_Comm, std::shared_ptr<Comm>> communicators;

void Comm::become(Communicator made) {
  native = std::move(made);
  if (place == nullptr) place = home_place();
  if (group == nullptr) group = std::make_shared<RankSet>(processes_in(native, *place), session);
  size = group->size();
  peers = is_inter() ? remote_group->size() : size;
  rank = native.rank() - (is_inter() && first_peer == 0 ? peers : 0);
  follow_thread_level();
  if (is_inter()) communicator::limit_sources(native, first_peer, peers);
  target = communicator::target_of(native);
  intra_target = is_inter() ? nullptr : target;
  set_errhandler(errhandler);
}

void Comm::follow_thread_level() {
  const int level = session != nullptr ? session->thread_level : world.thread_level;
  own_sends =
      level == MPI_THREAD_MULTIPLE ? detail::OwnSends::yes : detail::OwnSends::if_any_so_far;
  if (is_inter()) own_sends = detail::OwnSends::no;
}

void Comm::set_errhandler(MPI_Errhandler handler) {
  errhandler = handler;
  if (target != nullptr) communicator::set_fails_at_any_death(native, is_fatal(handler));
}

std::size_t descendant_of(const Comm& parent, std::size_t number) {
  std::size_t lineage = parent.lineage;
  boost::hash_combine(lineage, number);
  return lineage;
}

std::shared_ptr<Comm> child_of(const Comm& parent, std::size_t lineage) {
  auto child = std::make_shared<Comm>();
  child->lineage = lineage;
  child->errhandler = parent.errhandler.load();
  child->session = parent.session;
  child->place = parent.place;
  return child;
}

std::shared_ptr<Comm> next_child_of(Comm& parent) {
  return child_of(parent, descendant_of(parent, ++parent.children));
}

MPI_Comm publish_comm(const std::shared_ptr<Comm>& comm, Communicator native) {
  comm->become(std::move(native));
  return comm->handle = communicators.add(comm);
}

void free_comm(MPI_Comm* handle, error_code (*last_words)(Comm&)) {
  // Destructors of global objects call this after MPI_Finalize, which has freed everything.
  if (world.phase == Phase::over) {
    at(handle) = MPI_COMM_NULL;
    return;
  }
  Comm& comm = comm_of(at(handle));
  raising_on(comm.as_culprit(), [&] {
    decltype(communicators)::require_made(*handle);
    delete_attributes(*handle);
    comm.send_buffer = nullptr;
    const error_code error = last_words == nullptr ? error_code{} : last_words(comm);
    keep_for_requests(communicators.take(*handle));
    check(error);
  });
}

void open_communicators(Communicator everyone) {
  home_place() = communicator::first_meeting_place(everyone.dup());
  define_comm(MPI_COMM_SELF, "MPI_COMM_SELF",
              communicator::form_among(everyone, home_place()->all, std::array{world.rank}, 0));
  define_comm(MPI_COMM_WORLD, "MPI_COMM_WORLD", std::move(everyone));
}

void close_communicators() {
  communicators.clear();
  home_place() = nullptr;
}

}  // namespace halyard::mpi

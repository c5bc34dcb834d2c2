#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <thread>

#include "mpi/communicators/two_groups.hpp"

namespace test {
namespace {

using PortName = std::array<char, MPI_MAX_PORT_NAME>;

struct Hint {
  Hint(const char* key, const char* value) {
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
  }
  Hint(const Hint&) = delete;
  Hint& operator=(const Hint&) = delete;
  ~Hint() { MPI_Info_free(&info); }

  MPI_Info info = MPI_INFO_NULL;
};

PortName loopback_port() {
  PortName name{};
  MPI_Open_port(Hint{"ip_address", "127.0.0.1"}.info, name.data());
  return name;
}

PortName port_of_service() {
  const ErrorsReturn errors;
  PortName name{};
  while (MPI_Lookup_name("tests", MPI_INFO_NULL, name.data()) == MPI_ERR_NAME)
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  return name;
}

int sum_over(MPI_Comm comm, int term) {
  int sum = 0;
  MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

// Merges the two groups, and bridges parts of them anew: first two that mix their processes, and
// then the groups' own communicators, which may be of different jobs.
void work_together(MPI_Comm local, MPI_Comm inter, bool is_server) {
  const int peers = remote_size_of(inter);
  EXPECT(sum_over(inter, 1) == peers);
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Intercomm_merge(inter, is_server ? 0 : 1, &all);
  const int own = rank_in(all);
  EXPECT(own == rank_in(local) + (is_server ? 0 : peers));

  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm again = MPI_COMM_NULL;
  MPI_Comm_split(all, own % 2, 0, &half);
  MPI_Intercomm_create(half, 0, all, 1 - (own % 2), 3, &again);
  EXPECT(sum_over(again, 1) == size_of(all) - size_of(half));
  MPI_Comm_free(&again);
  MPI_Comm_free(&half);

  MPI_Intercomm_create(local, 0, all, is_server ? size_of(local) : 0, 3, &again);
  int likeness = -1;
  MPI_Comm_compare(again, inter, &likeness);
  EXPECT(likeness == MPI_CONGRUENT && sum_over(again, 2) == 2 * peers);
  MPI_Comm_disconnect(&again);
  MPI_Comm_disconnect(&all);
  MPI_Comm_disconnect(&inter);
  EXPECT(inter == MPI_COMM_NULL);
}

// The last rank is the root, so that a new job does not meet at its first process.
MPI_Comm accept_at_service(MPI_Comm local) {
  const int root = size_of(local) - 1;
  PortName name{};
  if (rank_in(local) == root) {
    name = loopback_port();
    MPI_Publish_name("tests", MPI_INFO_NULL, name.data());
  }
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_accept(name.data(), MPI_INFO_NULL, root, local, &inter);
  if (rank_in(local) == root) {
    MPI_Unpublish_name("tests", MPI_INFO_NULL, name.data());
    MPI_Close_port(name.data());
  }
  return inter;
}

MPI_Comm connect_to_service(MPI_Comm local) {
  const int root = size_of(local) - 1;
  const PortName name = rank_in(local) == root ? port_of_service() : PortName{};
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_connect(name.data(), MPI_INFO_NULL, root, local, &inter);
  return inter;
}

MPI_CASE_ON_ITS_OWN(a_job_serves_another) {
  work_together(MPI_COMM_WORLD, accept_at_service(MPI_COMM_WORLD), true);
}

MPI_CASE_ON_ITS_OWN(a_job_calls_another) {
  work_together(MPI_COMM_WORLD, connect_to_service(MPI_COMM_WORLD), false);
}

MPI_CASE_ON_ITS_OWN(parts_of_a_job_meet_at_a_port) {
  const TwoGroups two;
  const bool serves = two.side == 1;
  work_together(two.local, serves ? accept_at_service(two.local) : connect_to_service(two.local),
                serves);
}

MPI_CASE_ON_ITS_OWN(a_job_outlasts_its_client) {
  const ErrorsReturn errors;
  MPI_Comm inter = accept_at_service(MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) MPI_Send(nullptr, 0, MPI_INT, 0, 0, inter);
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Recv(nullptr, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Comm_disconnect(&inter));
  EXPECT(inter == MPI_COMM_NULL && sum_over(MPI_COMM_WORLD, 1) == ranks);
}

MPI_CASE_ON_ITS_OWN(a_client_dies) {
  MPI_Recv(nullptr, 0, MPI_INT, 0, 0, connect_to_service(MPI_COMM_WORLD), MPI_STATUS_IGNORE);
  std::_Exit(3);
}

MPI_CASE_ON_ITS_OWN(a_publisher_dies) {
  MPI_Publish_name("tests", MPI_INFO_NULL, "stale");
  std::_Exit(3);
}

MPI_CASE_ON_ITS_OWN(a_port_refuses_and_outlasts_bad_clients) {
  const ErrorsReturn errors;
  PortName name = rank == 0 ? loopback_port() : PortName{};
  MPI_Bcast(name.data(), MPI_MAX_PORT_NAME, MPI_CHAR, 0, MPI_COMM_WORLD);
  MPI_Comm made = MPI_COMM_NULL;
  const auto connect = [&](const char* port, MPI_Info info, MPI_Comm comm) {
    return MPI_Comm_connect(port, info, 0, comm, &made);
  };
  EXPECT_ERROR(MPI_ERR_PORT, connect("no port", MPI_INFO_NULL, MPI_COMM_WORLD));
  EXPECT_ERROR(MPI_ERR_PORT, MPI_Comm_accept("no port", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &made));
  if (rank == 1) {
    PortName with_typo = name;
    with_typo[10] = name[10] == '0' ? '1' : '0';
    EXPECT_ERROR(MPI_ERR_PORT, connect(with_typo.data(), MPI_INFO_NULL, MPI_COMM_SELF));
    EXPECT_ERROR(MPI_ERR_PORT, connect(name.data(), Hint{"timeout", "0.2"}.info, MPI_COMM_SELF));
    EXPECT_ERROR(MPI_ERR_INFO_VALUE,
                 connect(name.data(), Hint{"timeout", "soon"}.info, MPI_COMM_SELF));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) MPI_Comm_accept(name.data(), MPI_INFO_NULL, 0, MPI_COMM_SELF, &made);
  if (rank == 1) connect(name.data(), MPI_INFO_NULL, MPI_COMM_SELF);
  if (rank < 2)
    EXPECT(sum_over(made, rank) == 1 - rank && MPI_Comm_disconnect(&made) == MPI_SUCCESS);
  EXPECT_ERROR(rank == 0 ? MPI_SUCCESS : MPI_ERR_PORT, MPI_Close_port(name.data()));
  EXPECT_ERROR(MPI_ERR_PORT, connect(name.data(), MPI_INFO_NULL, MPI_COMM_WORLD));
}

MPI_CASE_ON_ITS_OWN(a_name_has_one_living_publisher) {
  const ErrorsReturn errors;
  PortName found{};
  EXPECT_ERROR(MPI_ERR_NAME, MPI_Lookup_name("tests", MPI_INFO_NULL, found.data()));
  MPI_Barrier(MPI_COMM_WORLD);
  const std::string own = std::to_string(rank);
  const int code = MPI_Publish_name("tests", MPI_INFO_NULL, own.c_str());
  EXPECT(code == MPI_SUCCESS || code == MPI_ERR_SERVICE);
  EXPECT(sum_over(MPI_COMM_WORLD, code == MPI_SUCCESS ? 1 : 0) == 1);
  MPI_Lookup_name("tests", MPI_INFO_NULL, found.data());
  EXPECT(std::to_string(sum_over(MPI_COMM_WORLD, code == MPI_SUCCESS ? rank : 0)) == found.data());
  EXPECT(MPI_Unpublish_name("tests", MPI_INFO_NULL, own.c_str()) == code);
}

MPI_CASE_ON_ITS_OWN(two_processes_join_over_their_socket) {
  const sockaddr_un address{.sun_family = AF_UNIX, .sun_path = "socket"};
  const auto* const name = reinterpret_cast<const sockaddr*>(&address);
  const int own = ::socket(AF_UNIX, SOCK_STREAM, 0);
  if (own < 0) std::abort();
  const bool serves = ::bind(own, name, sizeof address) == 0;
  if (serves) EXPECT(::listen(own, 1) == 0);
  while (!serves && ::connect(own, name, sizeof address) != 0)
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  const int socket = serves ? ::accept(own, nullptr, nullptr) : own;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_join(socket, &inter);
  char byte = 0;
  EXPECT(::write(socket, "x", 1) == 1 && ::read(socket, &byte, 1) == 1 && byte == 'x');
  work_together(MPI_COMM_SELF, inter, serves);
}

}  // namespace
}  // namespace test

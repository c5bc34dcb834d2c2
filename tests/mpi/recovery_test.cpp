// ULFM, with real kills. Each case takes four ranks, unless it says otherwise.

#include <mpi-ext.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <random>
#include <string>
#include <thread>

#include "mpi/harness.hpp"

namespace test {
namespace {

/// The job's exit status is the first victim's, so each survivor says that it got to the end.
const struct LastWords {
  ~LastWords() { std::puts("survived"); }
} last_words;

void die() { EXPECT(std::raise(SIGKILL) == 0); }

/// MPI_COMM_WORLD keeps its fatal handler.
MPI_Comm tolerant_copy() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  return comm;
}

/// The victim dies once all are here, and the others return without waiting for that.
void kill_rank(int victim, MPI_Comm comm) {
  if (rank != victim) return EXPECT(MPI_Send(nullptr, 0, MPI_INT, victim, 99, comm) == MPI_SUCCESS);
  for (int other = 1; other < ranks; ++other)
    MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 99, comm, MPI_STATUS_IGNORE);
  die();
}

/// As ranks of the world. It frees the group.
Ints world_ranks_in(MPI_Group group) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  int size = 0;
  MPI_Group_size(group, &size);
  Ints members = counting(size);
  MPI_Group_translate_ranks(group, size, counting(size).data(), world, members.data());
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  return members;
}

Ints members_by(int (*query)(MPI_Comm, MPI_Group*), MPI_Comm comm) {
  MPI_Group group = MPI_GROUP_NULL;
  EXPECT(query(comm, &group) == MPI_SUCCESS);
  return world_ranks_in(group);
}

int acknowledge(MPI_Comm comm, int most) {
  int count = -1;
  EXPECT(MPIX_Comm_ack_failed(comm, most, &count) == MPI_SUCCESS);
  return count;
}

/// A barrier of the survivors.
void meet(MPI_Comm comm) {
  int flag = 1;
  MPIX_Comm_agree(comm, &flag);
}

int sum_over(MPI_Comm comm) {
  int sum = -1;
  EXPECT(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
  return sum;
}

int create_among(MPI_Comm comm, const Ints& members, MPI_Comm* made) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group some = MPI_GROUP_NULL;
  MPI_Comm_group(comm, &all);
  MPI_Group_incl(all, static_cast<int>(members.size()), members.data(), &some);
  const int code = MPI_Comm_create_group(comm, some, 0, made);
  MPI_Group_free(&some);
  MPI_Group_free(&all);
  return code;
}

constexpr int kForms = 8;

/// Completes `two[1]` in one of the forms, trying until there is an error, and gives its class.
/// `two[0]` stays pending in the forms that allow it.
int error_by_form(int form, std::array<MPI_Request, 2>& two, bool completes) {
  int flag = -1;
  int index = -1;
  int count = -1;
  MPI_Status status;
  MPI_Request* const second = &two[1];
  int code = MPI_SUCCESS;
  while (code == MPI_SUCCESS) {
    if (form == 0) code = MPI_Wait(second, &status);
    if (form == 1) code = MPI_Test(second, &flag, &status);
    if (form == 2) code = MPI_Waitany(2, two.data(), &index, &status);
    if (form == 3) code = MPI_Testany(2, two.data(), &index, &flag, &status);
    if (form == 4) code = MPI_Waitall(1, second, &status);
    if (form == 5) code = MPI_Testall(1, second, &flag, &status);
    if (form == 6) code = MPI_Waitsome(2, two.data(), &count, &index, &status);
    if (form == 7) code = MPI_Testsome(2, two.data(), &count, &index, &status);
    EXPECT(code != MPI_SUCCESS || form % 2 == 1);
  }
  if (form == 1 || form == 3 || form == 5) EXPECT(flag == (completes ? 1 : 0));
  if (form == 2 || form == 3 || form >= 6) EXPECT(index == 1);
  if (form >= 6) EXPECT(count == 1);
  EXPECT((*second == MPI_REQUEST_NULL) == completes);
  EXPECT((code == MPI_ERR_IN_STATUS) == (form >= 4));
  return class_of(form >= 4 ? status.MPI_ERROR : code);
}

void cancel(MPI_Request& request) {
  MPI_Cancel(&request);
  MPI_Status status;
  int flag = 0;
  EXPECT(MPI_Wait(&request, &status) == MPI_SUCCESS);
  MPI_Test_cancelled(&status, &flag);
  EXPECT(flag == 1);
}

MPI_CASE_ON_ITS_OWN(a_dead_rank_fails_only_what_needs_it) {
  MPI_Comm comm = tolerant_copy();
  std::array<MPI_Request, 2> two{};
  int value = -1;
  MPI_Irecv(nullptr, 0, MPI_INT, rank, 5, comm, two.data());
  MPI_Irecv(&value, 1, MPI_INT, 3, 0, comm, &two[1]);
  kill_rank(3, comm);
  // Each rank learns of the death in another form.
  for (int step = 0; step < kForms; ++step) {
    if (step != 0) MPI_Irecv(&value, 1, MPI_INT, 3, 0, comm, &two[1]);
    EXPECT(error_by_form((step + rank + 1) % kForms, two, true) == MPIX_ERR_PROC_FAILED);
  }
  cancel(two[0]);
  int flag = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Probe(3, 0, comm, &status));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Iprobe(3, 0, comm, &flag, &status));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Improbe(3, 0, comm, &flag, &message, &status));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Recv(&value, 1, MPI_INT, 3, 0, comm, &status));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Send(&value, 1, MPI_INT, 3, 0, comm));
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Barrier(comm));
  EXPECT(MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % 3, 1, &value, 1, MPI_INT, (rank + 2) % 3, 1,
                      comm, &status) == MPI_SUCCESS);
  EXPECT(value == (rank + 2) % 3 && sum_over(MPI_COMM_SELF) == rank);
  EXPECT(MPI_Comm_free(&comm) == MPI_SUCCESS);
}

MPI_CASE_ON_ITS_OWN(a_receive_from_any_source_stays_pending) {
  MPI_Comm comm = tolerant_copy();
  std::array<MPI_Request, 2> two{};
  int value = -1;
  int later_value = -1;
  MPI_Request later = MPI_REQUEST_NULL;
  MPI_Irecv(nullptr, 0, MPI_INT, rank, 5, comm, two.data());
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &two[1]);
  MPI_Irecv(&later_value, 1, MPI_INT, (rank + 2) % 3, 0, comm, &later);
  kill_rank(3, comm);
  for (int step = 0; step < kForms; ++step)
    EXPECT(error_by_form((step + rank) % kForms, two, false) == MPIX_ERR_PROC_FAILED_PENDING);
  cancel(two[0]);

  std::array<MPI_Status, 2> statuses{};
  MPI_Irecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, comm, two.data());
  EXPECT(MPI_Waitall(2, two.data(), statuses.data()) == MPI_ERR_IN_STATUS);
  EXPECT(statuses[0].MPI_ERROR == MPI_SUCCESS && two[0] == MPI_REQUEST_NULL);
  EXPECT(statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
  EXPECT(MPI_Waitall(2, two.data(), MPI_STATUSES_IGNORE) == MPI_ERR_IN_STATUS);

  int flag = 0;
  MPI_Status status;
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED,
               MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 1, comm, &status));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Probe(MPI_ANY_SOURCE, 1, comm, &status));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Iprobe(MPI_ANY_SOURCE, 1, comm, &flag, &status));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Sendrecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 1, nullptr, 0,
                                                  MPI_INT, MPI_ANY_SOURCE, 1, comm, &status));
  MPI_Irecv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 1, comm, two.data());
  cancel(two[0]);

  EXPECT(acknowledge(comm, 4) == 1);
  EXPECT(MPI_Test(&two[1], &flag, &status) == MPI_SUCCESS && flag == 0);
  meet(comm);
  for (const int sent : {10, 20}) MPI_Send(&sent, 1, MPI_INT, (rank + 1) % 3, 0, comm);
  EXPECT(MPI_Wait(&two[1], &status) == MPI_SUCCESS && status.MPI_SOURCE == (rank + 2) % 3);
  EXPECT(MPI_Wait(&later, &status) == MPI_SUCCESS);
  EXPECT(value == 10 && later_value == 20);  // It has kept its place in the order of matching.
}

MPI_CASE_ON_ITS_OWN(a_death_ends_a_wait_for_all_and_spares_the_survivors_half_of_a_sendrecv) {
  MPI_Comm comm = tolerant_copy();
  std::array<MPI_Request, 3> three{};
  std::array<MPI_Status, 3> statuses{};
  const int next = (rank + 1) % 3;
  for (const int i : {0, 1, 2})
    MPI_Irecv(nullptr, 0, MPI_INT, i == 1 ? 3 : next, i, comm, &three.at(i));
  kill_rank(3, comm);
  EXPECT(MPI_Waitall(3, three.data(), statuses.data()) == MPI_ERR_IN_STATUS);
  EXPECT(class_of(statuses[1].MPI_ERROR) == MPIX_ERR_PROC_FAILED && three[1] == MPI_REQUEST_NULL);
  for (const int i : {0, 2}) {
    EXPECT(statuses.at(i).MPI_ERROR == MPI_ERR_PENDING);
    cancel(three.at(i));
  }

  const Ints sent(1 << 18, rank);
  Ints received(sent.size(), -1);
  const int code = MPI_Sendrecv(sent.data(), 1 << 18, MPI_INT, rank + 1, 5, received.data(),
                                1 << 18, MPI_INT, (rank + 3) % 4, 5, comm, MPI_STATUS_IGNORE);
  EXPECT(class_of(code) == (rank == 1 ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED));
  EXPECT(received.back() == rank - 1);
  meet(comm);
}

MPI_CASE_ON_ITS_OWN(a_pending_receive_takes_a_message_before_the_acknowledgement) {
  MPI_Comm comm = tolerant_copy();
  int value = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Recv_init(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
  MPI_Start(&request);
  kill_rank(3, comm);
  int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED_PENDING, code);
  meet(comm);
  MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 0, comm);
  while (code == MPIX_ERR_PROC_FAILED_PENDING) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(code == MPI_SUCCESS && value == (rank + 2) % 3);
  MPI_Request_free(&request);
}

MPI_CASE_ON_ITS_OWN(an_agreement_fails_until_all_have_acknowledged) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const auto agree = [&](int expected_class, int expected_flag) {
    int flag = ~(1 << rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank % 2 == 0) EXPECT(MPIX_Comm_iagree(comm, &flag, &request) == MPI_SUCCESS);
    EXPECT_ERROR(expected_class, rank % 2 == 0 ? MPI_Wait(&request, MPI_STATUS_IGNORE)
                                               : MPIX_Comm_agree(comm, &flag));
    EXPECT(flag == expected_flag);
  };
  EXPECT(members_by(MPIX_Comm_get_failed, comm).empty());
  agree(MPI_SUCCESS, ~0b1111);
  if (rank == 3) die();
  agree(MPIX_ERR_PROC_FAILED, ~0b0111);
  EXPECT(members_by(MPIX_Comm_get_failed, comm) == Ints{3} && acknowledge(comm, 0) == 0);
  EXPECT(members_by(MPIX_Comm_failure_get_acked, comm).empty());
  if (rank != 1) EXPECT(acknowledge(comm, 1) == 1);
  agree(MPIX_ERR_PROC_FAILED, ~0b0111);
  EXPECT(MPIX_Comm_failure_ack(comm) == MPI_SUCCESS);
  EXPECT(members_by(MPIX_Comm_failure_get_acked, comm) == Ints{3});
  agree(MPI_SUCCESS, ~0b0111);
  int count = 0;
  EXPECT_ERROR(MPI_ERR_ARG, MPIX_Comm_ack_failed(comm, -1, &count));
  EXPECT_ERROR(MPI_ERR_ARG, MPIX_Comm_agree(comm, nullptr));
  EXPECT_ERROR(MPI_ERR_ARG, MPIX_Comm_shrink(comm, nullptr));
}

// Nobody dies.
MPI_CASE_ON_ITS_OWN(a_revocation_ends_all_but_agreements) {
  MPI_Comm comm = tolerant_copy();
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  int flag = -1;
  MPI_Irecv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
  EXPECT(MPIX_Comm_is_revoked(comm, &flag) == MPI_SUCCESS && flag == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) EXPECT(MPIX_Comm_revoke(comm) == MPI_SUCCESS);
  if (rank == 1) EXPECT_ERROR(MPIX_ERR_REVOKED, MPI_Barrier(comm));
  if (rank == 2) EXPECT_ERROR(MPIX_ERR_REVOKED, create_among(comm, {0, 2}, &made));
  while (flag == 0) MPIX_Comm_is_revoked(comm, &flag);
  EXPECT_ERROR(MPIX_ERR_REVOKED, MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPIX_ERR_REVOKED, MPI_Send(&rank, 1, MPI_INT, next(), 0, comm));
  EXPECT_ERROR(MPIX_ERR_REVOKED, MPI_Iprobe(next(), 0, comm, &flag, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPIX_ERR_REVOKED, MPI_Comm_dup(comm, &made));
  EXPECT_ERROR(MPIX_ERR_REVOKED, create_among(comm, {rank}, &made));
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(MPIX_ERR_REVOKED, text.data(), &length);
  EXPECT(std::string{text.data()}.find("rank 0 has revoked") != std::string::npos);
  EXPECT(MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS);
  EXPECT(MPIX_Comm_shrink(comm, &made) == MPI_SUCCESS && MPI_Comm_free(&comm) == MPI_SUCCESS);
  EXPECT(sum_over(made) == 6 && sum_over(MPI_COMM_WORLD) == 6);
}

int handled = 0;
// NOLINTNEXTLINE(modernize-avoid-variadic-functions,readability-non-const-parameter): MPI's type
void revoke_at_once(MPI_Comm* comm, int* /*code*/, ...) {
  ++handled;
  MPIX_Comm_revoke(*comm);
}

MPI_CASE_ON_ITS_OWN(a_shrunken_communicator_has_the_handler_and_makes_others) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(revoke_at_once, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  kill_rank(0, MPI_COMM_WORLD);
  MPI_Comm made = MPI_COMM_NULL;
  // Only one rank counts a child of the world.
  EXPECT((rank == 1 ? MPI_Comm_dup(MPI_COMM_WORLD, &made) : MPI_Barrier(MPI_COMM_WORLD)) != 0);
  MPI_Comm comm = MPI_COMM_NULL;
  EXPECT(handled == 1 && MPIX_Comm_shrink(MPI_COMM_WORLD, &comm) == MPI_SUCCESS);
  MPI_Errhandler inherited = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(comm, &inherited);
  EXPECT(inherited == handler && members_by(MPI_Comm_group, comm) == Ints{1, 2, 3});
  EXPECT(members_by(MPIX_Comm_get_failed, comm).empty());

  MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
  create_among(comm, {2, 1, 0}, &made);
  EXPECT(sum_over(made) == 6);
  const int length = 3;
  const int is_periodic = 1;
  MPI_Cart_create(comm, 1, &length, &is_periodic, 0, &made);
  EXPECT(sum_over(made) == 6);
  MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
  EXPECT(sum_over(made) == 6);
  int* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, comm, static_cast<void*>(&base), &window);
  MPI_Win_free(&window);
}

MPI_CASE_ON_ITS_OWN(hidden_communicators_fail_and_go) {
  MPI_Comm comm = tolerant_copy();
  int* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, comm, static_cast<void*>(&base), &window);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  kill_rank(3, comm);
  MPI_Comm made = MPI_COMM_NULL;
  // Ranks 1 and 2 wait for rank 0, which lives.
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, create_among(comm, {0, 1, 2, 3}, &made));
  EXPECT(create_among(comm, {0, 1, 2}, &made) == MPI_SUCCESS && sum_over(made) == 3);
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Win_fence(0, window));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Win_free(&window));
  EXPECT(window == MPI_WIN_NULL);
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, comm,
                                                             static_cast<void*>(&base), &window));
  const int is_periodic = 1;
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, MPI_Cart_create(comm, 1, &ranks, &is_periodic, 0, &made));
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED,
               MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made));
}

MPI_CASE_ON_ITS_OWN(a_handler_may_change_after_the_death) {
  MPI_Comm comm = tolerant_copy();
  kill_rank(3, comm);
  meet(comm);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  EXPECT(MPI_Sendrecv(nullptr, 0, MPI_INT, (rank + 1) % 3, 0, nullptr, 0, MPI_INT, (rank + 2) % 3,
                      0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

// Needs MPI_THREAD_MULTIPLE.
MPI_CASE_ON_ITS_OWN(a_death_and_a_revocation_wake_every_thread) {
  MPI_Comm comm = tolerant_copy();
  const auto wait_for = [&](int source, int expected) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(nullptr, 0, MPI_INT, source, 0, comm, &request);
    EXPECT_ERROR(expected, MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (request != MPI_REQUEST_NULL) cancel(request);
  };
  const std::jthread until_revoked{wait_for, rank, MPIX_ERR_REVOKED};
  {
    const std::jthread named{wait_for, 3, MPIX_ERR_PROC_FAILED};
    const std::jthread any{wait_for, MPI_ANY_SOURCE, MPIX_ERR_PROC_FAILED_PENDING};
    kill_rank(3, comm);
  }
  meet(comm);
  if (rank == 0) MPIX_Comm_revoke(comm);
  meet(comm);
}

// In the next three, the survivors wait only for each other.

void wait_for_survivor(MPI_Comm comm, int source) {
  MPI_Recv(nullptr, 0, MPI_INT, source, 0, comm, MPI_STATUS_IGNORE);
}

MPI_CASE_ON_ITS_OWN(fatal_in_the_world) {
  if (rank == 3) die();
  wait_for_survivor(MPI_COMM_WORLD, (rank + 1) % 3);
}

MPI_CASE_ON_ITS_OWN(fatal_without_the_victim) {
  MPI_Comm all = tolerant_copy();
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(all, rank / 3, 0, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_ABORT);
  kill_rank(3, all);
  wait_for_survivor(comm, (rank + 1) % 3);
}

MPI_CASE_ON_ITS_OWN(fatal_after_the_death) {
  MPI_Comm comm = tolerant_copy();
  kill_rank(3, comm);
  meet(comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
  wait_for_survivor(comm, (rank + 1) % 3);
}

/// One step of work that also makes communicators and windows. False if it met a failure.
bool try_work(MPI_Comm comm, int round) {
  const Ints members = members_by(MPI_Comm_group, comm);
  MPI_Comm made = MPI_COMM_NULL;
  int code = MPI_SUCCESS;
  if (round % 4 == 0) code = create_among(comm, counting(static_cast<int>(members.size())), &made);
  if (round % 4 == 1)
    code = MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
  if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
  int* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  if (round % 4 == 3)
    code = MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, comm, static_cast<void*>(&base), &window);
  if (window != MPI_WIN_NULL) {
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    code = MPI_Win_free(&window);
  }
  const Ints own(round % 4 == 2 ? 100'000 : 1, rank);
  Ints sums(own.size());
  if (code == MPI_SUCCESS)
    code = MPI_Allreduce(own.data(), sums.data(), static_cast<int>(own.size()), MPI_INT, MPI_SUM,
                         comm);
  if (code == MPI_SUCCESS) {
    EXPECT(sums == Ints(own.size(), std::accumulate(members.begin(), members.end(), 0)));
    return true;
  }
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  expect(code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED, text.data(), __FILE__, __LINE__);
  MPIX_Comm_revoke(comm);
  return false;
}

// Takes eight ranks, of which three die at random times, and so also while the others recover.
// Each survivor prints a digest of all that it has agreed on.
MPI_CASE_ON_ITS_OWN(deaths_at_random) {
  MPI_Comm comm = tolerant_copy();
  std::random_device random;
  Ints victims = counting(ranks);
  std::ranges::shuffle(victims, random);
  MPI_Bcast(victims.data(), ranks, MPI_INT, 0, comm);
  victims.resize(3);
  meet(comm);
  if (std::ranges::count(victims, rank) != 0) {
    std::thread{[delay = std::chrono::microseconds{random() % 60'000}] {
      std::this_thread::sleep_for(delay);
      die();
    }}.detach();
  }
  std::string history;
  for (int round = 0, size = ranks; size > ranks - 3; ++round) {
    int flag = try_work(comm, round) ? 1 : 0;
    const int code = MPIX_Comm_agree(comm, &flag);
    history += std::to_string(code) + ' ' + std::to_string(flag);
    if (code == MPI_SUCCESS && flag == 1) continue;
    MPI_Comm survivors = MPI_COMM_NULL;
    EXPECT(MPIX_Comm_shrink(comm, &survivors) == MPI_SUCCESS);
    MPI_Comm_free(&comm);
    comm = survivors;
    MPI_Comm_size(comm, &size);
    for (const int member : members_by(MPI_Comm_group, comm)) history += std::to_string(member);
  }
  EXPECT(try_work(comm, 2));
  std::cout << "history " << std::hash<std::string>{}(history) << '\n';
}

}  // namespace
}  // namespace test

// usage: survivor VICTIM MICROSECONDS
// A plain ULFM program. All ranks repeat an allreduce until the kernel kills one, that long after
// the warm-up. The others then revoke, shrink, and do one more. Times are the host's monotonic
// clock in nanoseconds. The victim prints "killed RANK TIME" beforehand, and each other rank
// "recovered RANK TIME", or "disagreed RANK TIME" if any of its results was wrong.

#include <mpi.h>
// Open MPI's needs mpi.h first.
#include <mpi-ext.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <iostream>
#include <string>

namespace {

constexpr std::int64_t kSecond = 1'000'000'000;
constexpr int kWarmUpRounds = 20;

std::int64_t now() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * kSecond) + time.tv_nsec;
}

void report(const std::string& event, int rank, std::int64_t time) {
  std::cout << event + ' ' + std::to_string(rank) + ' ' + std::to_string(time) + '\n' << std::flush;
}

// A timer's signal comes at a known time, and wherever the process then is.
void be_killed_at(std::int64_t time) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec once{.it_interval = {},
                        .it_value = {.tv_sec = time / kSecond, .tv_nsec = time % kSecond}};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      ::timer_settime(timer, TIMER_ABSTIME, &once, nullptr) != 0)
    MPI_Abort(MPI_COMM_WORLD, 2);
}

std::uint64_t bit_of(int rank) { return std::uint64_t{1} << static_cast<unsigned>(rank); }

/// Each rank adds its own bit, so `sum` shows who took part.
int add_bits(MPI_Comm comm, int rank, std::uint64_t& sum) {
  const std::uint64_t own = bit_of(rank);
  return MPI_Allreduce(&own, &sum, 1, MPI_UINT64_T, MPI_SUM, comm);
}

bool is_due_to_a_death(int code) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(code, &error_class);
  return error_class == MPIX_ERR_PROC_FAILED || error_class == MPIX_ERR_REVOKED;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): that ends the rank, which the driver counts
int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: survivor VICTIM MICROSECONDS\n";
    return 2;
  }
  const int victim = std::stoi(argv[1]);
  const std::int64_t delay = std::stoll(argv[2]) * 1000;
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &all);

  const std::uint64_t everyone = bit_of(ranks) - 1;
  std::uint64_t sum = 0;
  bool is_right = true;
  int code = MPI_SUCCESS;
  for (int round = 0; (code = add_bits(all, rank, sum)) == MPI_SUCCESS; ++round) {
    is_right = is_right && sum == everyone;
    if (round != kWarmUpRounds || rank != victim) continue;
    const std::int64_t time = now() + delay;
    report("killed", rank, time);
    be_killed_at(time);
  }

  MPIX_Comm_revoke(all);
  MPI_Comm survivors = MPI_COMM_NULL;
  const bool has_recovered = MPIX_Comm_shrink(all, &survivors) == MPI_SUCCESS &&
                             add_bits(survivors, rank, sum) == MPI_SUCCESS;
  const std::int64_t end = now();

  int new_rank = -1;
  if (has_recovered) {
    MPI_Comm_rank(survivors, &new_rank);
    MPI_Barrier(survivors);  // A rank that ended now would take a core from those still timed.
    MPI_Comm_free(&survivors);
  }
  is_right = is_right && is_due_to_a_death(code) && sum == everyone - bit_of(victim) &&
             new_rank == (rank < victim ? rank : rank - 1);
  report(is_right ? "recovered" : "disagreed", rank, end);
  MPI_Comm_free(&all);
  MPI_Finalize();
  report("finalized", rank, now());
}

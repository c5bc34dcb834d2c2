// usage: mpi_tests [CASE [single]]
// Rank 0 prints the name of each case that all ranks have passed.

#include "mpi/harness.hpp"

#include <iostream>
#include <map>
#include <string>

namespace test {

int rank = 0;
int ranks = 0;

namespace {

std::map<std::string, std::pair<Run, void (*)()>>& cases() {
  static std::map<std::string, std::pair<Run, void (*)()>> all;
  return all;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): with no memory this early, ending is right
Case::Case(const char* name, Run run, void (*body)()) noexcept { cases()[name] = {run, body}; }

void expect(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::cerr << file << ':' << line << ": on rank " << rank << " of " << ranks << ": " << text
            << '\n';
  MPI_Abort(MPI_COMM_WORLD, 99);
}

}  // namespace test

// NOLINTNEXTLINE(bugprone-exception-escape): that fails the test
int main(int argc, char** argv) {
  int flag = 1;
  MPI_Initialized(&flag);
  EXPECT(flag == 0);
  const int level = argc > 2 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
  int provided = -1;
  MPI_Init_thread(&argc, &argv, level, &provided);
  EXPECT(provided == level);
  MPI_Comm_rank(MPI_COMM_WORLD, &test::rank);
  MPI_Comm_size(MPI_COMM_WORLD, &test::ranks);
  if (argc > 1) {
    test::cases().at(argv[1]).second();
  } else {
    for (const auto& [name, entry] : test::cases()) {
      if (entry.first == test::Run::on_its_own) continue;
      entry.second();
      MPI_Barrier(MPI_COMM_WORLD);
      if (test::rank == 0) std::cout << name << '\n' << std::flush;
    }
  }
  MPI_Finalize();
  MPI_Finalized(&flag);
  return flag == 1 ? 0 : 1;
}

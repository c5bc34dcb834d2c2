#pragma once

#include <mpi.h>

#include <array>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

/// Times an access of rank 0 to rank 1's window, with the flush that completes it. A test is "put",
/// "get" or "accumulate". With "_own" after that, the window is of the program's own memory.
class WindowContender {
 public:
  /// A collective.
  explicit WindowContender(int most_bytes)
      : origin_(most_bytes / sizeof(int)), own_(origin_.size()) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Win_allocate(most_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&allocated_),
                     windows_.data());
    MPI_Win_create(own_.data(), most_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &windows_[1]);
    for (MPI_Win window : windows_) MPI_Win_lock_all(0, window);
  }

  /// A collective.
  void close() {
    for (MPI_Win& window : windows_) {
      MPI_Win_unlock_all(window);
      MPI_Win_free(&window);
    }
  }

  static bool has(const std::string& test) {
    return test.starts_with("put") || test.starts_with("get") || test.starts_with("accumulate");
  }

  /// The result is checked, outside the timed part.
  double seconds_per_step(const std::string& test, int bytes, int steps) {
    const bool is_own = test.ends_with("_own");
    const bool gets = test.starts_with("get");
    const bool adds = test.starts_with("accumulate");
    MPI_Win window = windows_[is_own ? 1 : 0];
    const int count = bytes / int{sizeof(int)};
    int* const part = is_own ? own_.data() : allocated_;
    const std::span data{rank_ == 0 ? origin_.data() : part, static_cast<std::size_t>(count)};
    const auto value = [](int index) { return 1 + (index % 7); };
    const int source = gets ? 1 : 0;
    for (int i = 0; i < count; ++i) data[i] = rank_ == source ? value(i) : 0;
    meet(window);

    const int warm_ups = 1 + (steps / 8);
    double start = 0;
    for (int i = -warm_ups; i < steps && rank_ == 0; ++i) {
      if (i == 0) start = MPI_Wtime();
      if (gets) {
        MPI_Get(data.data(), count, MPI_INT, 1, 0, count, MPI_INT, window);
      } else if (adds) {
        MPI_Accumulate(data.data(), count, MPI_INT, 1, 0, count, MPI_INT, MPI_SUM, window);
      } else {
        MPI_Put(data.data(), count, MPI_INT, 1, 0, count, MPI_INT, window);
      }
      MPI_Win_flush(1, window);
    }
    const double seconds = MPI_Wtime() - start;

    meet(window);
    for (int i = 0; i < count && rank_ == 1 - source; ++i) {
      if (data[i] != value(i) * (adds ? warm_ups + steps : 1))
        throw std::runtime_error{test + " of " + std::to_string(bytes) +
                                 " bytes has a wrong value"};
    }
    return seconds / steps;
  }

 private:
  static void meet(MPI_Win window) {
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window);
  }

  std::vector<int> origin_;
  std::vector<int> own_;
  int* allocated_ = nullptr;
  std::array<MPI_Win, 2> windows_{};
  int rank_ = 0;
};

// usage: contender FOLDER [--alloc-mem] [--rewrite] [--device]
// An MPI program that times a block of work each time it is asked. Rank R blocks on the FIFO
// FOLDER/R for "TEST BYTES STEPS", and rank 0 answers on FOLDER/reply with the slowest rank's
// seconds per step.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "device_memory.hpp"
#include "halo.hpp"
#include "window_contender.hpp"

namespace {

constexpr int kWindow = 64;
constexpr int kMostBytes = 16 << 20;
constexpr int kFloat = sizeof(float);
constexpr int kPeriod = 251;

float value(int rank, int index) { return static_cast<float>((index % kPeriod) + rank); }

class Contender {
 public:
  using Step = void (Contender::*)();

  Contender(bool from_mpi, bool rewrites, bool on_device)
      : rewrites_{rewrites}, out_{allocate(from_mpi)}, in_{allocate(from_mpi)} {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    for (int i = 0; i < kMostBytes / kFloat; ++i) out_[i] = in_[i] = value(rank_, i);
    if (!on_device) return;
    mirror_ = std::exchange(in_, DeviceMemory{rank_, kMostBytes}.data());
    host_out_ = std::exchange(out_, DeviceMemory{rank_, kMostBytes}.data());
    DeviceMemory::copy(out_, host_out_, kMostBytes);
  }

  [[nodiscard]] int rank() const { return rank_; }

  /// The result is checked, outside the timed part.
  double seconds_per_step(const std::string& test, int bytes, int steps) {
    choose(test, bytes);
    for (int i = 0; i <= steps / 8; ++i) (this->*step_)();
    const std::size_t received = sizeof(float) * floats_received();
    std::memset(host_in(), 0xff, received);
    if (rank_ == 0 && relays()) std::memcpy(host_in(), on_device() ? host_out_ : out_, bytes_);
    if (on_device()) DeviceMemory::copy(in_, mirror_, received);
    next_root_ = 0;
    barrier();
    const double start = MPI_Wtime();
    for (int i = 0; i < steps; ++i) {
      if (rewrites_ && !relays()) rewrite_source();
      (this->*step_)();
    }
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (on_device()) DeviceMemory::copy(mirror_, in_, received);
    check(test, steps);
    barrier();
    return seconds / steps;
  }

 private:
  static float* allocate(bool from_mpi) {
    void* memory = nullptr;
    if (from_mpi) MPI_Alloc_mem(kMostBytes, MPI_INFO_NULL, static_cast<void*>(&memory));
    return static_cast<float*>(from_mpi ? memory : std::aligned_alloc(4096, kMostBytes));
  }

  [[nodiscard]] bool on_device() const { return mirror_ != nullptr; }
  [[nodiscard]] float* host_in() const { return on_device() ? mirror_ : in_; }

  void choose(const std::string& test, int bytes) {
    static const std::map<std::string, Step> steps{
        {"barrier", &Contender::barrier},     {"pingpong", &Contender::pingpong},
        {"stream", &Contender::stream},       {"bcast", &Contender::bcast},
        {"allreduce", &Contender::allreduce}, {"allgather", &Contender::allgather},
        {"alltoall", &Contender::alltoall},   {"reduce_scatter", &Contender::reduce_scatter},
        {"reduce", &Contender::reduce}};
    step_ = steps.at(test);
    bytes_ = bytes;
    share_ = std::max(1, bytes / kFloat / size_);
    window_ = std::min(kWindow, kMostBytes / std::max(bytes, 1));
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is a step
  void barrier() { MPI_Barrier(MPI_COMM_WORLD); }

  // Each side sends on the bytes that it has just received, so no cache can hide the copy. Here and
  // in bcast, the first element counts the steps, unless it is on a device.
  void pingpong() {
    if (rank_ == 0) MPI_Send(in_, bytes_, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank_ < 2) MPI_Recv(in_, bytes_, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank_ != 1) return;
    if (!on_device()) ++in_[0];
    MPI_Send(in_, bytes_, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }

  void stream() {
    if (rank_ > 1) return;
    for (int i = 0; i < window_; ++i) {
      const int at = i * (bytes_ / kFloat);
      if (rank_ == 0) MPI_Isend(out_ + at, bytes_, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests_[i]);
      if (rank_ == 1) MPI_Irecv(in_ + at, bytes_, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests_[i]);
    }
    MPI_Waitall(window_, requests_.data(), MPI_STATUSES_IGNORE);
    if (rank_ == 0) MPI_Recv(nullptr, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank_ == 1) MPI_Send(nullptr, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
  }

  void bcast() {
    const int root = next_root_++ % size_;
    if (rank_ == root && !on_device()) ++in_[0];
    MPI_Bcast(in_, bytes_, MPI_BYTE, root, MPI_COMM_WORLD);
  }

  void reduce() {
    MPI_Reduce(out_, in_, bytes_ / kFloat, MPI_FLOAT, MPI_SUM, next_root_++ % size_,
               MPI_COMM_WORLD);
  }
  void allreduce() {
    MPI_Allreduce(out_, in_, bytes_ / kFloat, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  void allgather() {
    MPI_Allgather(out_, share_, MPI_FLOAT, in_, share_, MPI_FLOAT, MPI_COMM_WORLD);
  }
  void alltoall() { MPI_Alltoall(out_, share_, MPI_FLOAT, in_, share_, MPI_FLOAT, MPI_COMM_WORLD); }
  void reduce_scatter() {
    MPI_Reduce_scatter_block(out_, in_, share_, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }

  [[nodiscard]] bool relays() const {
    return step_ == &Contender::pingpong || step_ == &Contender::bcast;
  }

  [[nodiscard]] int floats_received() const {
    const int floats = bytes_ / kFloat;
    if (step_ == &Contender::pingpong) return rank_ < 2 ? floats : 0;
    if (step_ == &Contender::stream) return rank_ == 1 ? floats * window_ : 0;
    if (step_ == &Contender::allgather || step_ == &Contender::alltoall) return share_ * size_;
    return step_ == &Contender::reduce_scatter ? share_ : floats;
  }

  [[nodiscard]] float sum(int index) const {
    return (static_cast<float>(size_) * value(0, index)) +
           (static_cast<float>(size_ * (size_ - 1)) / 2);
  }

  [[nodiscard]] float expected(int steps, int index) const {
    if (relays() && index == 0 && !on_device()) return static_cast<float>(steps);
    if (step_ == &Contender::allreduce || step_ == &Contender::reduce) return sum(index);
    if (step_ == &Contender::reduce_scatter) return sum((rank_ * share_) + index);
    if (step_ == &Contender::allgather) return value(index / share_, index % share_);
    if (step_ == &Contender::alltoall)
      return value(index / share_, (rank_ * share_) + (index % share_));
    return value(0, index);
  }

  void check(const std::string& test, int steps) const {
    if (step_ == &Contender::reduce && rank_ >= steps) return;  // It was never the root.
    const int count = floats_received();
    for (int i = 0; i < count; i += count - i > 4096 ? 61 : 1) {
      if (host_in()[i] == expected(steps, i)) continue;
      throw std::runtime_error{test + " of " + std::to_string(bytes_) + " bytes has a wrong value"};
    }
  }

  // As a program that has just computed the data would have.
  void rewrite_source() {
    static const volatile float zero = 0;
    const float nothing = zero;
    const int streamed = rank_ == 0 ? window_ : 0;
    const int messages = step_ == &Contender::stream ? streamed : 1;
    for (int i = 0; i < bytes_ / kFloat * messages; ++i) out_[i] += nothing;
  }

  bool rewrites_;
  float* out_;
  float* in_;
  // The host's copies of those two, if they are on a device.
  float* host_out_ = nullptr;
  float* mirror_ = nullptr;
  int rank_ = 0;
  int size_ = 0;
  Step step_ = nullptr;
  int bytes_ = 0;
  int share_ = 0;
  int window_ = 0;
  int next_root_ = 0;
  std::array<MPI_Request, kWindow> requests_{};
};

void take_orders(const std::vector<std::string>& arguments) {
  const auto has = [&](const char* flag) { return std::ranges::count(arguments, flag) != 0; };
  Contender contender{has("--alloc-mem"), has("--rewrite"), has("--device")};
  MPI_Barrier(MPI_COMM_WORLD);
  std::ifstream orders{arguments.at(0) + '/' + std::to_string(contender.rank())};
  std::ofstream reply{arguments.at(0) + "/reply"};
  // It is kept between blocks, so that they do not all start with new pages and connections.
  std::optional<Halo> halo;
  std::pair<std::string, int> halos_case;
  const auto halo_for = [&](const std::string& name, int bytes) -> Halo& {
    const std::pair wanted{name, bytes};
    return std::exchange(halos_case, wanted) == wanted && halo ? *halo : halo.emplace(name, bytes);
  };
  // Made only if it is asked for, because a window may slow a library's other calls.
  std::optional<WindowContender> one_sided;
  const auto seconds_per_step = [&](const std::string& name, int bytes, int steps) {
    if (Halo::has(name)) return halo_for(name, bytes).seconds_per_step(steps);
    if (!WindowContender::has(name)) return contender.seconds_per_step(name, bytes, steps);
    if (!one_sided) one_sided.emplace(kMostBytes);
    return one_sided->seconds_per_step(name, bytes, steps);
  };
  std::string test;
  for (int bytes = 0, steps = 0; orders >> test >> bytes >> steps;) {
    const double seconds = seconds_per_step(test, bytes, steps);
    if (contender.rank() == 0) reply << seconds << '\n' << std::flush;
  }
  if (one_sided) one_sided->close();
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  take_orders({argv + 1, argv + argc});
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << "contender: " << error.what() << '\n';
  return MPI_Abort(MPI_COMM_WORLD, 1);
}

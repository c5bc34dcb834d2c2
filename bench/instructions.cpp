// Has callgrind count rank 0's instructions for operations of 8 bytes; see instructions.sh.
// A count must not depend on time. So rank 0 starts to receive only when the data is there, and
// its clock goes by the number of readings.

#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <halyard/halyard.hpp>
#include <iostream>
#include <thread>

#include "run.hpp"

namespace {

namespace asio = boost::asio;

/// Zero while the thread reads the real clock.
thread_local std::chrono::nanoseconds counted_time{};

constexpr unsigned kBlocks = 5;
constexpr unsigned kStepsPerBlock = 1000;

class Pair {
 public:
  Pair() {
    if (world_.size() != 2) throw std::runtime_error{"start it with halyard-run -n 2"};
    halyard::Listener listener = endpoint_worker_.listen("127.0.0.1:0");
    std::array<char, 64> address{};
    listener.address().copy(address.data(), address.size() - 1);
    world_.broadcast(address, 0);
    endpoint_ = is_counted_ ? listener.accept() : endpoint_worker_.connect(address.data());
  }

  void count_all() {
    count("coroutine", [&] { run(io_, exchange_in_coroutine()); });
    count("blocking", [&] {
      exchange([&] { endpoint_.send_data(1, view()); }, [&] { endpoint_.receive_data(1, view()); });
    });
    count("tagged", [&] {
      exchange([&] { world_.send(value_, other_, 0); }, [&] { world_.receive(value_, other_, 0); });
    });
    count("MPI_Send", [&] {
      exchange([&] { MPI_Send(&value_, 1, MPI_UINT64_T, other_, 0, MPI_COMM_WORLD); },
               [&] {
                 MPI_Recv(&value_, 1, MPI_UINT64_T, other_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
               });
    });
    count("MPI_Isend", [&] {
      MPI_Request request = MPI_REQUEST_NULL;
      exchange(
          [&] {
            MPI_Isend(&value_, 1, MPI_UINT64_T, other_, 0, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
          },
          [&] {
            MPI_Irecv(&value_, 1, MPI_UINT64_T, other_, 0, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
          });
    });
    count("MPI_Waitall", [&] {
      exchange([&] { wait_for_window(MPI_Isend); }, [&] { wait_for_window(MPI_Irecv); });
    });
    count("allreduce", [&] { reduce([&] { world_.allreduce(value_, halyard::max); }); });
    count("MPI_Allreduce", [&] {
      reduce(
          [&] { MPI_Allreduce(MPI_IN_PLACE, &value_, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD); });
    });
  }

 private:
  /// Counts for as long as it lives. Only rank 0 reports what it has counted.
  struct Counted {
    Counted() { CALLGRIND_TOGGLE_COLLECT; }
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;
    ~Counted() { CALLGRIND_TOGGLE_COLLECT; }
  };

  void count(const std::string& name, auto run_block) {
    const std::string label = name + ' ' + std::to_string(kStepsPerBlock);
    for (unsigned block = 0; block < kBlocks; ++block) {
      const std::uint64_t before = value_;
      if (is_counted_) counted_time = std::chrono::steady_clock::now().time_since_epoch();
      run_block();
      counted_time = {};
      if (value_ != before + kStepsPerBlock) throw std::runtime_error{name + " gave a wrong value"};
      if (is_counted_) CALLGRIND_DUMP_STATS_AT(label.c_str());
    }
  }

  void exchange(auto send, auto receive) {
    for (unsigned step = 0; step < kStepsPerBlock; ++step) {
      if (is_counted_) {
        counted(send);
        wait_for_rank_1();
        counted(receive);
      } else {
        receive();
        ++value_;
        send();
        tell_rank_0();
      }
    }
  }

  void wait_for_window(auto start) {
    std::array<MPI_Request, 16> requests{};
    std::array<std::uint64_t, requests.size()> values{};
    values.fill(value_);
    for (std::size_t i = 0; i < requests.size(); ++i)
      start(&values.at(i), 1, MPI_UINT64_T, other_, 0, MPI_COMM_WORLD, &requests.at(i));
    MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
    value_ = values.back();
  }

  asio::awaitable<void> exchange_in_coroutine() {
    for (unsigned step = 0; step < kStepsPerBlock; ++step) {
      if (is_counted_) {
        {
          const Counted send;
          co_await endpoint_.async_send_data(1, view());
        }
        wait_for_rank_1();
        const Counted receive;
        co_await endpoint_.async_receive_data(1, view());
      } else {
        co_await endpoint_.async_receive_data(1, view());
        ++value_;
        co_await endpoint_.async_send_data(1, view());
        tell_rank_0();
      }
    }
  }

  void reduce(auto allreduce) {
    for (unsigned step = 0; step < kStepsPerBlock; ++step) {
      if (is_counted_) {
        wait_for_rank_1();
        // Rank 1 cannot speak from inside its call, so it has spoken just before.
        std::this_thread::sleep_for(std::chrono::microseconds{200});
        counted(allreduce);
      } else {
        ++value_;
        tell_rank_0();
        allreduce();
      }
    }
  }

  static void counted(auto operation) {
    const Counted scope;
    operation();
  }

  void tell_rank_0() { signals_.atomic(1, 0).store(++signalled_); }
  void wait_for_rank_1() {
    ++signalled_;
    while (signals_.atomic(1, 0).load() < signalled_) std::this_thread::yield();
  }

  halyard::MutableView view() { return {&value_, sizeof value_}; }

  asio::io_context io_;
  halyard::Runtime runtime_;
  // Apart, so that neither polls for the other.
  halyard::Worker job_worker_{runtime_, io_.get_executor()};
  halyard::Worker endpoint_worker_{runtime_, io_.get_executor()};
  halyard::Communicator world_ = halyard::join(job_worker_);
  halyard::SharedWindow<unsigned> signals_ = halyard::SharedWindow<unsigned>::allocate(world_, 1);
  halyard::Endpoint endpoint_;
  bool is_counted_ = world_.rank() == 0;
  int other_ = 1 - world_.rank();
  unsigned signalled_ = 0;
  std::uint64_t value_ = 0;
};

}  // namespace

// Takes the place of the C library's, also for Halyard.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (counted_time.count() == 0 || clock != CLOCK_MONOTONIC)
    return static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
  counted_time += std::chrono::nanoseconds{100};
  *time = {counted_time.count() / std::nano::den, counted_time.count() % std::nano::den};
  return 0;
}

int main() try {
  MPI_Init(nullptr, nullptr);
  Pair{}.count_all();
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << "instructions: " << error.what() << '\n';
  return 1;
}

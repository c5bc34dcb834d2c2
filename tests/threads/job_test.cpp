// A rank whose threads share one worker: first with only their own blocking calls to poll it, then
// also with a ProgressThread, and then with a thread that runs the executor.

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <cstdlib>
#include <future>
#include <halyard/halyard.hpp>
#include <iostream>
#include <source_location>

#include "threads/together.hpp"

namespace test {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using halyard::Communicator;
using halyard::error_code;
using Ints = std::vector<int>;

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << where.file_name() << ':' << where.line() << ": wrong result\n";
  std::abort();
}

int next(const Communicator& ranks) { return (ranks.rank() + 1) % ranks.size(); }
int previous(const Communicator& ranks) { return (ranks.rank() + ranks.size() - 1) % ranks.size(); }
Ints filled(int round, int value) {
  Ints values(static_cast<std::size_t>(count_for(round)), value);
  return values;
}

/// Gives each thread a communicator of its own, which that thread also destroys.
void together_on_copies(Communicator& world, const auto& work) {
  std::vector<Communicator> copies(kThreads);
  for (Communicator& copy : copies) copy = world.dup();
  together([&](int thread) {
    Communicator own = std::move(copies[static_cast<std::size_t>(thread)]);
    work(thread, own);
    own.barrier();
  });
}

void block_at_once(Communicator& world) {
  together_on_copies(world, [&](int thread, Communicator& own) {
    Communicator shared = world;
    for (int round = 0; round < kRounds; ++round) {
      Ints data = filled(round, round + own.rank());
      shared.sendrecv(data, next(own), thread, data, halyard::any_source, thread);
      expect(data == filled(round, round + previous(own)));
      own.allreduce(data, halyard::max);
      expect(data == filled(round, round + own.size() - 1));

      error_code error;
      shared.receive(data, halyard::any_source, kThreads, {.timeout = 50us}, error);
      expect(error == asio::error::timed_out && !shared.failure().error);
      if (round % 8 != 0) continue;
      Communicator reversed = own.split(0, -own.rank());
      int last = own.rank();
      reversed.broadcast(last, 0);
      expect(last == own.size() - 1);
      reversed.barrier();
    }
  });
}

/// An asynchronous operation that another thread than the executor's cancels and waits for.
class Awaited {
 public:
  auto handler() {
    return asio::bind_cancellation_slot(
        signal_.slot(), [promise = std::move(promise_)](const error_code& error,
                                                        const auto&... /*results*/) mutable {
          promise.set_value(error);
        });
  }
  void cancel() { signal_.emit(asio::cancellation_type::terminal); }
  error_code wait() { return result_.get(); }

 private:
  asio::cancellation_signal signal_;
  std::promise<error_code> promise_;
  std::future<error_code> result_ = promise_.get_future();
};

void cancel_at_once(Communicator& world) {
  together_on_copies(world, [&](int thread, Communicator& own) {
    for (int round = 0; round < kRounds; ++round) {
      const Ints out = filled(round, round);
      Ints in(out.size(), -1);
      Awaited send;
      Awaited receive;
      Awaited in_vain;
      own.async_receive(in, previous(own), thread, receive.handler());
      own.async_receive({}, halyard::any_source, kThreads, in_vain.handler());
      own.async_send(out, next(own), thread, send.handler());
      in_vain.cancel();
      expect(in_vain.wait() == asio::error::operation_aborted);
      expect(!send.wait() && !receive.wait() && in == out);
    }
    // Rank 0 stays away, so the barrier can only end by a cancellation.
    Communicator spoilt = own.dup();
    if (own.rank() != 0) {
      Awaited barrier;
      spoilt.async_barrier(barrier.handler());
      if (own.rank() == 1) barrier.cancel();
      expect(barrier.wait() == (own.rank() == 1 ? error_code{asio::error::operation_aborted}
                                                : halyard::Error::collective_cancelled));
    }
    own.barrier();
  });
}

void run() {
  asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  Communicator world = halyard::join(worker);
  block_at_once(world);
  {
    const halyard::ProgressThread progress{worker};
    block_at_once(world);
  }
  auto work = asio::make_work_guard(io);
  const std::jthread handlers{[&] { io.run(); }};
  together_on_copies(world, [](int thread, Communicator& own) {
    if (thread == 0) return block_at_once(own);
    cancel_at_once(own);
  });
  world.barrier();
  work.reset();
}

}  // namespace
}  // namespace test

int main() try {
  test::run();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "threaded_job: " << error.what() << '\n';
  return 1;
}

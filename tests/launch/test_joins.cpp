// A rank that joins more than once. It prints what each join gives.
//
//   test_joins STEP...
//
// A step is `join`, `join_briefly`, `join_in_child`, `join_and_unset`, `abandon_join`,
// `cancel_join`, `NAME=VALUE`, or `!COMMAND`.

#include <sys/wait.h>
#include <unistd.h>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>
#include <cstdlib>
#include <halyard/halyard.hpp>
#include <iostream>

// NOLINTBEGIN(concurrency-mt-unsafe): no join is reading the environment meanwhile
namespace {

using namespace std::chrono_literals;

struct Side {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
};

void join(std::chrono::seconds timeout) {
  Side side;
  halyard::error_code error;
  halyard::Communicator world = halyard::join(side.worker, {.timeout = timeout}, error);
  if (error) {
    std::cout << "error: " << error.message() << '\n' << std::flush;
    return;
  }
  int ranks = 1;
  world.allreduce(ranks, halyard::sum);
  std::cout << world.rank() << '/' << ranks << '\n' << std::flush;
  world.barrier();
}

void abandon_join() {
  Side side;
  halyard::async_join(side.worker, [](halyard::error_code, const halyard::Communicator&) {});
  side.io.run_for(1s);
}

void cancel_join() {
  Side side;
  boost::asio::cancellation_signal signal;
  const auto report = [](halyard::error_code error, const halyard::Communicator& /*world*/) {
    std::cout << (error == boost::asio::error::operation_aborted ? "cancelled" : error.message())
              << '\n'
              << std::flush;
  };
  halyard::async_join(side.worker, boost::asio::bind_cancellation_slot(signal.slot(), report));
  side.io.run_for(200ms);
  signal.emit(boost::asio::cancellation_type::terminal);
  side.io.run();
}

// The join has begun, so it must not see the change.
void join_and_unset() {
  Side side;
  halyard::async_join(side.worker, [&](halyard::error_code, const halyard::Communicator& world) {
    std::cout << world.rank() << '/' << world.size() << '\n' << std::flush;
    side.io.stop();
  });
  ::unsetenv("WORLD_SIZE");
  side.io.run();
}

bool join_in_child() {
  const pid_t child = ::fork();
  if (child == 0) {
    join(60s);
    ::_exit(0);
  }
  int status = -1;
  return ::waitpid(child, &status, 0) == child && status == 0;
}

bool take(const std::string& step) {
  if (step.starts_with('!'))
    return std::system(&step[1]) == 0;  // NOLINT(bugprone-command-processor)
  if (const std::size_t sign = step.find('='); sign != std::string::npos)
    return ::setenv(step.substr(0, sign).c_str(), &step[sign + 1], 1) == 0;
  if (step == "join_in_child") return join_in_child();
  if (step == "abandon_join") {
    abandon_join();
  } else if (step == "cancel_join") {
    cancel_join();
  } else if (step == "join_and_unset") {
    join_and_unset();
  } else {
    join(step == "join_briefly" ? 1s : 60s);
  }
  return true;
}

}  // namespace
// NOLINTEND(concurrency-mt-unsafe)

int main(int argc, char** argv) try {
  return std::all_of(argv + 1, argv + argc, take) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "test_joins: " << error.what() << '\n';
  return 1;
}

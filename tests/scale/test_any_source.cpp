// Rank 0 waits for a message from any rank, and all others leave. It prints how many ranks it
// dialled at first, and how the receive ended.

#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>

#include "support/process.hpp"

int main() try {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  world.barrier();
  int never = 0;
  if (world.rank() == 0) {
    const std::size_t before = test::open_descriptors();
    world.async_receive(never, halyard::any_source, 0, [](halyard::error_code error, auto&&...) {
      std::cout << error.message() << '\n';
    });
    std::cout << "dialled " << test::open_descriptors() - before << '\n';
  }
  world.barrier();
  io.run();
} catch (const std::exception& error) {
  std::cerr << std::string{"test_any_source: "} + error.what() + '\n';
  return 1;
}

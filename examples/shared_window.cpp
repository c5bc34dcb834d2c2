// The ranks of each host share an array. Start it with: halyard-run -n 4 shared_window

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <numeric>

int main() try {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  const halyard::Communicator node = world.split_shared();

  // Write the own part, and after a fence read the neighbour's.
  auto window = halyard::SharedWindow<double>::allocate(node, 10);
  std::ranges::fill(window.local(), node.rank() + 1.0);
  window.fence();
  const auto neighbours = window.of((node.rank() + 1) % node.size());
  const double seen = std::accumulate(neighbours.begin(), neighbours.end(), 0.0);
  std::cout << "Rank " << world.rank() << " sees a sum of " << seen << " next door\n";

  // Add to one total under a lock, which its owner need not help with.
  auto total = halyard::SharedWindow<double>::allocate(node, node.rank() == 0 ? 1 : 0);
  {
    const halyard::WindowLock lock = total.lock(0, halyard::LockMode::exclusive);
    total.of(0)[0] += seen;
  }
  total.fence();
  if (node.rank() == 0) std::cout << "The total on this host is " << total.local()[0] << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "shared_window: " << error.what() << '\n';
  return 1;
}

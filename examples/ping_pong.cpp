// Two processes bounce messages of growing size and print latency and bandwidth.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <halyard/halyard.hpp>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "child_process.hpp"
#include "memory_option.hpp"
#include "run.hpp"

namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr halyard::MessageId kBall = 1;
constexpr std::size_t kLargest = 16 << 20;

asio::awaitable<void> return_balls(halyard::Endpoint peer, halyard::MemoryKind kind) {
  halyard::Buffer ball{kind, kLargest};
  try {
    for (;;) {
      const auto info = co_await peer.async_receive_data(kBall, ball);
      co_await peer.async_send_data(kBall, ball.subview(0, info.size()));
    }
  } catch (const halyard::system_error& error) {
    if (error.code() != asio::error::eof) throw;
  }
}

/// The time of one way, in microseconds.
asio::awaitable<double> time_rallies(halyard::Endpoint peer, halyard::MemoryKind kind,
                                     std::size_t size) {
  std::vector<std::uint8_t> expected(size);
  std::iota(expected.begin(), expected.end(), std::uint8_t{1});
  halyard::Buffer ball{kind, size};
  co_await peer.async_send_data(kBall, expected);
  co_await peer.async_receive_data(kBall, ball);

  const std::size_t batch = std::clamp<std::size_t>((1 << 20) / size, 1, 256);
  std::size_t rallies = 0;
  const auto start = Clock::now();
  for (; Clock::now() - start < 100ms; rallies += batch) {
    for (std::size_t i = 0; i < batch; ++i) {
      co_await peer.async_send_data(kBall, ball);
      co_await peer.async_receive_data(kBall, ball);
    }
  }
  const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
  std::vector<std::uint8_t> returned(size);
  halyard::copy(returned, ball);
  if (returned != expected) throw std::runtime_error{"the peer returned other bytes"};
  co_return elapsed.count() / static_cast<double>(2 * rallies);
}

asio::awaitable<void> serve_balls(halyard::Endpoint peer, halyard::MemoryKind kind) {
  std::cout << "Ping-pong of " << to_string(kind) << " memory with " << peer.describe() << "\n\n"
            << "     bytes  latency (us)  bandwidth (MB/s)\n"
            << std::fixed;
  for (std::size_t size = 8; size <= kLargest; size *= 8) {
    const double microseconds = co_await time_rallies(peer, kind, size);
    std::cout << std::setw(10) << size << std::setw(14) << std::setprecision(2) << microseconds
              << std::setw(18) << std::setprecision(0) << static_cast<double>(size) / microseconds
              << '\n'
              << std::flush;
  }
  co_await peer.async_close();
}

int play(int argc, char** argv) {
  CLI::App app{"Ping-pong between two processes. With no option, it starts its own peer."};
  std::string listen;
  std::string connect;
  std::string memory = "host";
  bool only_return = false;
  auto* listen_option = app.add_option("--listen", listen, "Wait for a peer at HOST:PORT")
                            ->expected(0, 1)
                            ->default_str("127.0.0.1:7000");
  app.add_option("--connect", connect, "Play with the peer at HOST:PORT, and print the table")
      ->excludes(listen_option)
      ->expected(0, 1)
      ->default_str("127.0.0.1:7000");
  app.add_option("--memory", memory, "The kind of this side's ball, and of a peer's that it starts")
      ->capture_default_str()
      ->check(CLI::IsMember(memory_kinds_by_name()));
  app.add_flag("--return", only_return, "With --connect: only return the balls")->group("");
  CLI11_PARSE(app, argc, argv);
  const halyard::MemoryKind kind = memory_kinds_by_name().at(memory);
  if (needs_device(kind)) {
    const halyard::Device device;
    if (!only_return && listen.empty()) std::cout << "Using " << device.describe() << '\n';
  }

  asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  if (!connect.empty()) {
    run(io, only_return ? return_balls(worker.connect(connect), kind)
                        : serve_balls(worker.connect(connect), kind));
  } else if (!listen.empty()) {
    auto listener = worker.listen(listen, {.on_refusal = print_refusal});
    std::cout << "Listening at " << listener.address() << '\n' << std::flush;
    run(io, return_balls(listener.accept(), kind));
  } else {
    auto listener = worker.listen("127.0.0.1:0");
    ChildProcess peer{{"--connect", listener.address(), "--return", "--memory", memory}};
    run(io, serve_balls(listener.accept({.timeout = 60s}), kind));
    return peer.succeeded() ? 0 : 1;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return play(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "ping_pong: " << error.what() << '\n';
  return 1;
}

#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>
#include <functional>
#include <halyard/halyard.hpp>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "support/pattern.hpp"
#include "support/process.hpp"

namespace test {

namespace asio = boost::asio;
using namespace std::literals;
using halyard::Error;
using halyard::error_code;
using halyard::Protocol;
using Task = asio::awaitable<void>;

enum class Fabric : std::uint8_t {
  shared_memory,
  tcp,
  /// Leaves bulk data to UCX's own rendezvous, as RDMA does.
  shared_memory_by_ucx,
  /// With `HALYARD_TRANSPORT=ucx`.
  tcp_by_ucx,
  /// The same, as on a host that also has RDMA devices.
  tcp_copied_by_ucx,
};

std::ostream& operator<<(std::ostream& out, Fabric fabric);

/// True under tests/rdma/run.sh, where RDMA takes the place of every fabric.
bool is_on_rdma();
std::vector<Fabric> each_link();
std::vector<Fabric> all_fabrics();

#define EACH_LINK GENERATE(from_range(::test::each_link()))
#define ALL_FABRICS GENERATE(from_range(::test::all_fabrics()))

halyard::Settings settings_for(Fabric fabric);
halyard::Transport transport_of(Fabric fabric);
inline bool is_tcp(Fabric fabric) { return transport_of(fabric) == halyard::Transport::tcp; }

/// One process's end of a test.
struct Side {
  explicit Side(const halyard::Settings& settings);

  /// Runs the io_context until it has no work.
  void run();
  /// Also starts `task`, and throws what that throws.
  void run(Task task);
  void run_for(std::chrono::nanoseconds time);
  /// Runs until `holds`. False if it does not within 100 seconds.
  bool run_until(const std::function<bool()>& holds);
  /// Keeps Halyard running until the other process says something, and returns that.
  std::string run_until_told(const Line& line);

  asio::io_context io;
  halyard::Worker worker;
  halyard::Endpoint peer;
};

/// A child's end, connected to its parent.
struct Child : Side {
  Child(const halyard::Settings& settings, const Line& line, int given)
      : Side{settings}, parent{line}, argument{given} {}

  const Line& parent;
  int argument;
};

using ChildMain = void (*)(Child&);

/// A child process that connects to `address` and runs `main`.
class Client : public Process {
 public:
  Client(Fabric fabric, const std::string& address, ChildMain main, int argument = 0);
};

/// This process listening, and one child connected to it over `fabric`.
struct Pair : Side {
  Pair(Fabric fabric, ChildMain main, int argument = 0);
  /// The settings are only this side's.
  Pair(const halyard::Settings& settings, Fabric fabric, ChildMain main, int argument = 0);

  halyard::Listener listener;
  Client child;
};

/// Two endpoints of one worker, for what does not depend on a second process.
struct Loopback : Side {
  explicit Loopback(const halyard::Settings& settings = {});

  halyard::Listener listener;
  halyard::Endpoint other;
};

/// A completion handler that notes its error, and how often it ran.
struct Outcome {
  auto handler() {
    return [this](const error_code& result, const auto&... /*results*/) {
      error = result;
      ++calls;
    };
  }
  [[nodiscard]] bool is(const error_code& expected) const {
    return calls == 1 && error == expected;
  }

  error_code error;
  int calls = 0;
};

/// For a handler whose operation must succeed.
inline constexpr auto must_succeed = [](const error_code& error, const auto&... /*results*/) {
  if (error) throw halyard::system_error{error};
};

/// For a test whose set-up must beat a timeout: runs it with twice the time until it returns true.
inline void with_enough_time(const std::function<bool(std::chrono::milliseconds)>& attempt) {
  for (auto time = 200ms; !attempt(time); time *= 2) EXPECT(time < 20s);
}

/// Takes the next message with this id, whatever its size.
Data receive_any_size(halyard::Endpoint& peer, halyard::MessageId id);

}  // namespace test

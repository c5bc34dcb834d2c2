// halyard-info: what Halyard finds on this host, what a real connection gets, and what jobs do.

#include <CLI/CLI.hpp>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <string>
#include <thread>

#include "tools/info/jobs.hpp"

namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;

std::string try_connection(const halyard::Runtime& runtime, const std::string& address) {
  asio::io_context io;
  halyard::Worker worker{runtime, io.get_executor()};
  halyard::Endpoint peer = worker.connect(address);
  halyard::error_code ignored;
  peer.close({.timeout = 1s}, ignored);
  return peer.describe();
}

std::string try_local_connection(const halyard::Runtime& runtime) {
  asio::io_context io;
  halyard::Worker worker{runtime, io.get_executor()};
  const halyard::Listener listener = worker.listen("localhost:0");
  const auto work = asio::make_work_guard(io);
  const std::jthread serving{[&](const std::stop_token& stop) {
    const std::stop_callback on_stop{stop, [&] { io.stop(); }};
    io.run();
  }};
  return try_connection(runtime, listener.address());
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Shows Halyard's versions, transports and settings, and why it would be slow."};
  std::string address;
  auto* connects =
      app.add_option("--connect", address, "Try this listener instead of one of its own")
          ->type_name("HOST:PORT");
  auto* shows_jobs =
      app.add_flag("--job")
          ->description("Show what this user's ranks on this host do, and for whom they wait")
          ->excludes(connects);
  const auto* in_json =
      app.add_flag("--json")->description("With --job: print JSON")->needs(shows_jobs);
  app.set_version_flag("--version", std::string{halyard::version});
  CLI11_PARSE(app, argc, argv);

  if (*shows_jobs) {
    const auto jobs = halyard::info::find_jobs();
    std::cout << (*in_json ? jobs_as_json(jobs) : jobs_as_text(jobs));
    return 0;
  }

  const halyard::Runtime runtime;
  std::cout << runtime.describe() << "Slow paths\n";
  const auto reasons = runtime.slow_paths();
  for (const std::string& reason : reasons) std::cout << "  " << reason << '\n';
  std::cout << (reasons.empty() ? "  None.\n" : "") << std::flush;

  const std::string connection =
      *connects ? try_connection(runtime, address) : try_local_connection(runtime);
  std::cout << "A trial connection\n  " << connection << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "halyard-info: " << error.what() << '\n';
  return 1;
}

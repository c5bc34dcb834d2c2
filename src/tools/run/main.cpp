// halyard-run: starts the ranks of a job on this host.

#include <CLI/CLI.hpp>
#include <iostream>

#include "tools/run/family.hpp"
#include "tools/run/supervisor.hpp"

namespace halyard::run {
namespace {

int start(int argc, char** argv) {
  CLI::App app{"Starts the ranks of a job on this host.", "halyard-run"};
  Plan plan;
  bool unbound = false;
  app.add_option("-n,--ranks", plan.ranks, "How many processes to start")
      ->required()
      ->check(CLI::Range(1, 1 << 16));
  app.add_flag("--keep-going", plan.keeps_going, "Let the other ranks run on when one fails");
  app.add_flag("--no-bind", unbound, "Do not give each rank cores of its own");
  app.footer("The program and its arguments follow the options.");
  app.prefix_command();
  app.set_version_flag("--version", HALYARD_VERSION);
  CLI11_PARSE(app, argc, argv);
  plan.command = app.remaining();
  if (!plan.command.empty() && plan.command.front() == "--")
    plan.command.erase(plan.command.begin());
  if (plan.command.empty()) throw std::runtime_error{"no program to start; see --help"};
  if (plan.command.front().starts_with('-')) {
    throw std::runtime_error{"there is no option " + plan.command.front() + "; see --help"};
  }
  plan.binds = !unbound;
  return run_in_guarded_child([&] { return supervise(plan); });
}

}  // namespace
}  // namespace halyard::run

int main(int argc, char** argv) try {
  return halyard::run::start(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "halyard-run: " << error.what() << '\n';
  return 1;
}

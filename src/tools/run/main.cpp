// halyard-run: starts the ranks of a job on this host.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <optional>

#include "tools/run/family.hpp"
#include "tools/run/mpirun_options.hpp"
#include "tools/run/spawn.hpp"
#include "tools/run/supervisor.hpp"

int main(int argc, char** argv) try {
  using namespace halyard::run;

  CLI::App app{"Starts the ranks of a job on this host.", "halyard-run"};
  Plan plan;
  app.add_option("-n,--ranks", plan.ranks, "How many processes to start")
      ->check(CLI::Range(1, 1 << 16));
  app.add_flag("--keep-going", plan.keeps_going, "Let the other ranks run on when one fails");
  app.add_option("--restart", plan.restarts,
                 "How many failed ranks to replace, for a grow to take in")
      ->check(CLI::Range(0, 1 << 16));
  std::optional<std::string> trace;
  app.add_option("--trace", trace, "Write a timeline of all ranks to this file")->type_name("FILE");
  std::optional<std::string> abi;
  app.add_option("--abi", abi, "Run a program that was built for this MPI library on Halyard")
      ->check(CLI::IsMember({"mpich"}));
  app.add_flag("--no-bind", plan.is_unbound, "Do not give each rank cores of its own");
  app.add_flag("--tag-output", plan.tags_output, "Start each line of output with its rank");
  app.footer(
      "The program and its arguments follow the options. The common options of mpirun and mpiexec\n"
      "work too, such as -np, -x, -genv, -wdir, -host localhost, --bind-to and --oversubscribe.");
  app.allow_extras();
  app.set_version_flag("--version", HALYARD_VERSION);

  CommandLine line = translate_mpirun_options({argv + 1, argv + argc});
  std::ranges::reverse(line.options);  // CLI11 takes them from the back.
  try {
    app.parse(line.options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  if (const auto unknown = app.remaining(); !unknown.empty())
    throw std::runtime_error{"there is no option " + unknown.front() + "; see --help"};
  if (plan.ranks == 0) throw std::runtime_error{"-n,--ranks is required; see --help"};
  plan.command = std::move(line.command);
  if (plan.command.empty()) throw std::runtime_error{"no program to start; see --help"};
  if (trace) trace_into(*trace);
  if (abi) preload_mpich_abi();
  return run_in_guarded_child([&] { return supervise(plan); });
} catch (const std::exception& error) {
  std::cerr << "halyard-run: " << error.what() << '\n';
  return 1;
}

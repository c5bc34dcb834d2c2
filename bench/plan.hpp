#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

/// What the command line asks for.
struct Plan {
  std::vector<Test> tests;
  /// The pairs of the memory test, which then takes the place of the others.
  std::vector<Kinds> memory;
  /// Of the collective test. Empty for all.
  std::vector<std::string> collectives;
  /// Empty for each test's own.
  std::vector<std::size_t> sizes;
  std::size_t turns = 21;
  bool tcp = false;
  std::string json_file;
};

/// Halyard beside raw UCX. Starts the other process, with `arguments`.
void lead_messages(const Plan& plan, std::vector<std::string> arguments);
void follow_messages(const Plan& plan, int leader_socket);

/// As one rank of a job.
void time_collectives(const Plan& plan);

}  // namespace bench

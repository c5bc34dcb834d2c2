#pragma once

#include <cstddef>
#include <functional>
#include <halyard/core/settings.hpp>
#include <halyard/transfer/types.hpp>
#include <optional>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

/// What the command line asks for.
struct Plan {
  std::vector<Test> tests;
  /// The pairs of the memory test, which then takes the place of the others, or the transfer test's
  /// kinds.
  std::vector<Kinds> memory;
  /// Of the collective test. Empty for all.
  std::vector<std::string> collectives;
  /// Empty for each test's own.
  std::vector<std::size_t> sizes;
  std::size_t turns = 21;
  bool tcp = false;
  std::string json_file;
  // Of the transfer test.
  std::size_t threads = 2;
  std::optional<halyard::TransferPath> path;
  std::string unit = "GB/s";
  // Of the calls test.
  std::vector<std::size_t> clients{1, 64, 1000};
  std::size_t server_threads = 1;
  bool unbound = false;
  /// Empty for Halyard alone.
  std::string grpc_program;
};

/// Halyard beside raw UCX. Starts the other process, with `arguments`.
void lead_messages(const Plan& plan, std::vector<std::string> arguments);
void follow_messages(const Plan& plan, int leader_socket);

// The two processes of the transfer test. `announce` gets the address at which the target listens.
void time_transfers(const Plan& plan, const std::string& address);
void be_transfer_target(const Plan& plan, const std::string& address,
                        const std::function<void(const std::string&)>& announce);
halyard::Settings transfer_settings(const Plan& plan);
bool is_loopback(std::string_view address);

/// Calls from many clients to one server, beside gRPC.
void time_calls(const Plan& plan);

/// As one rank of a job.
void time_collectives(const Plan& plan);

}  // namespace bench

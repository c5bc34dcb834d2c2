#pragma once

#include <string>
#include <string_view>

// Parses PMI-1's lines, such as "cmd=put key=a value=b", for both the client and halyard-run.
namespace halyard::bootstrap {

/// The prefix of halyard-run's job names. It tells a client that the launcher also takes
/// "cmd=get_spares", and these that get no reply: "cmd=joined", "cmd=left" and "cmd=admitted", and
/// with "rank=N" for a process's number, "cmd=blame", "cmd=recovering" and "cmd=recovered".
inline constexpr std::string_view kHalyardRunJob = "halyard-run";

/// With `--restart`, all ranks get the ticket, and each replacement its number from 1 on.
inline constexpr const char* kRestartTicketVariable = "HALYARD_RESTART_TICKET";
inline constexpr const char* kReplacementVariable = "HALYARD_REPLACEMENT";

/// Empty if the line has no such field.
inline std::string pmi_field(const std::string& line, const std::string& name) {
  const std::size_t found = (' ' + line).find(' ' + name + '=');
  if (found == std::string::npos) return {};
  const std::size_t start = found + name.size() + 1;
  return line.substr(start, line.find(' ', start) - start);
}

}  // namespace halyard::bootstrap

#pragma once

#include <string>
#include <string_view>

// Parses PMI-1's lines, such as "cmd=put key=a value=b", for both the client and halyard-run.
namespace halyard::bootstrap {

/// The prefix of halyard-run's job names. It tells a client that the launcher also answers
/// `get_spares` and `get_grow`, and takes these commands with no reply:
/// - `joined` for the process's first job, `left` for its last, and `leaving` for its newest while
///   it is still in others; `admitted` from a replacement; `newest` with "job=ID" for each join.
/// - With "rank=N" for a process's number: `blame`, `recovering` and `recovered`. The last two have
///   "left=ID" if that process has left the job and not died.
/// - With "name=NAME" for the local socket where a grow awaits replacements: `open_grow` and
///   `close_grow`.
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

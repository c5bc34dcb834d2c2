#pragma once

#include <string>
#include <string_view>

// Parses PMI-1's lines, such as "cmd=put key=a value=b", for both the client and halyard-run.
namespace halyard::bootstrap {

/// The prefix of halyard-run's job names. It tells a client that the launcher also takes "cmd=blame
/// rank=N", "cmd=joined" and "cmd=left", which get no reply.
inline constexpr std::string_view kHalyardRunJob = "halyard-run";

/// Empty if the line has no such field.
inline std::string pmi_field(const std::string& line, const std::string& name) {
  const std::size_t found = (' ' + line).find(' ' + name + '=');
  if (found == std::string::npos) return {};
  const std::size_t start = found + name.size() + 1;
  return line.substr(start, line.find(' ', start) - start);
}

}  // namespace halyard::bootstrap

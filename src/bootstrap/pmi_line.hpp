#pragma once

#include <string>
#include <string_view>

// PMI-1 speaks in lines such as "cmd=put key=a value=b". Its client and halyard-run share this.
namespace halyard::bootstrap {

/// Starts the name of a job whose launcher also takes "cmd=blame rank=N", "cmd=joined" and
/// "cmd=left", with no reply.
inline constexpr std::string_view kHalyardRunJob = "halyard-run";

/// Empty if the line has no such field.
inline std::string pmi_field(const std::string& line, const std::string& name) {
  const std::size_t found = (' ' + line).find(' ' + name + '=');
  if (found == std::string::npos) return {};
  const std::size_t start = found + name.size() + 1;
  return line.substr(start, line.find(' ', start) - start);
}

}  // namespace halyard::bootstrap

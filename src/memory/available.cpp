#include "memory/available.hpp"

#include <algorithm>
#include <fstream>
#include <initializer_list>
#include <string_view>

#include "core/text.hpp"

namespace halyard {
namespace {

constexpr std::uint64_t kUnlimited = UINT64_MAX;

std::uint64_t number_in(const std::string& path, std::uint64_t otherwise) {
  std::uint64_t number = 0;
  return (file_reader(path) >> number).fail() ? otherwise : number;
}

std::uint64_t sum_of(const std::string& path, std::initializer_list<std::string_view> names) {
  std::uint64_t sum = 0;
  std::ifstream lines = file_reader(path);
  for (std::string name, rest; lines >> name; std::getline(lines, rest)) {
    std::uint64_t value = 0;
    if (std::ranges::find(names, name) != names.end() && lines >> value) sum += value;
  }
  return sum;
}

std::uint64_t left_in_group(const std::string& folder, bool version_1) {
  const std::string files = folder + "/memory.";
  const std::uint64_t limit = number_in(files + (version_1 ? "limit_in_bytes" : "max"), kUnlimited);
  const std::uint64_t used = number_in(files + (version_1 ? "usage_in_bytes" : "current"), 0);
  // The kernel drops cached files before it kills.
  const std::uint64_t cached =
      version_1 ? sum_of(files + "stat", {"total_active_file", "total_inactive_file"})
                : sum_of(files + "stat", {"active_file", "inactive_file"});
  return limit - std::min(limit, used - std::min(used, cached));
}

}  // namespace

std::uint64_t available_memory(const std::string& root) {
  const std::uint64_t kibibytes = sum_of(root + "proc/meminfo", {"MemAvailable:", "SwapFree:"});
  std::uint64_t least = kibibytes == 0 ? kUnlimited : kibibytes * 1024;
  std::ifstream groups = file_reader(root + "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool version_1 = line.find(":memory:/") != std::string::npos;
    if (!version_1 && !line.starts_with("0::/")) continue;
    const std::string mount = root + (version_1 ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
    for (std::string group = line.substr(line.find('/'));; group.erase(group.rfind('/'))) {
      least = std::min(least, left_in_group(mount + group, version_1));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace halyard

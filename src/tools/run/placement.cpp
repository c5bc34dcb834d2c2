#include "tools/run/placement.hpp"

#include <cstddef>
#include <fstream>
#include <map>
#include <string>
#include <utility>

namespace halyard::run {
namespace {

using Unit = std::vector<std::size_t>;

int topology(std::size_t cpu, const char* name, int otherwise) {
  std::ifstream file{"/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/" + name};
  int value = 0;
  return file >> value ? value : otherwise;
}

// The cores that this process may use, ordered by package so that neighbouring ranks share a cache.
std::vector<Unit> allowed_cores() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::map<std::pair<int, int>, Unit> cores;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const int first_thread = topology(cpu, "thread_siblings_list", static_cast<int>(cpu));
    cores[{topology(cpu, "physical_package_id", 0), first_thread}].push_back(cpu);
  }
  std::vector<Unit> list;
  list.reserve(cores.size());
  for (auto& [place, threads] : cores) list.push_back(std::move(threads));
  return list;
}

}  // namespace

std::vector<cpu_set_t> divide_processors(int ranks) {
  const auto count = static_cast<std::size_t>(ranks);
  std::vector<Unit> units = allowed_cores();
  if (units.size() < count) {
    for (const Unit& core : std::exchange(units, {})) {
      for (const std::size_t thread : core) units.push_back({thread});
    }
  }
  if (units.size() < count) return {};
  std::vector<cpu_set_t> sets(count);
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    for (const std::size_t cpu : units[unit]) CPU_SET(cpu, &sets[unit * count / units.size()]);
  }
  return sets;
}

}  // namespace halyard::run

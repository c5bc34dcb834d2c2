#include "memory/available.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/catch.hpp"

namespace test {
namespace {

TEST_CASE("The available memory is the least of the host's and of each control group's") {
  const auto root =
      std::filesystem::temp_directory_path() / ("halyard-" + std::to_string(::getpid())) / "";
  const auto write = [&](const std::string& file, const char* text) {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream{root / file} << text << '\n';
  };
  write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 90 kB\nSwapFree: 10 kB");
  write("proc/self/cgroup", "4:memory:/old\n0::/job/step");
  write("sys/fs/cgroup/job/step/memory.max", "max");
  CHECK(halyard::available_memory(root) == 102'400);

  write("sys/fs/cgroup/job/memory.max", "9000");
  write("sys/fs/cgroup/job/memory.current", "5000");
  write("sys/fs/cgroup/job/memory.stat", "anon 2000\ninactive_file 2000\nactive_file 1000");
  CHECK(halyard::available_memory(root) == 7000);

  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "3000");
  write("sys/fs/cgroup/memory/old/memory.usage_in_bytes", "1000");
  CHECK(halyard::available_memory(root) == 2000);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace test

#include "scale/network.hpp"

#include <sched.h>
#include <sys/mount.h>

#include <cstdio>
#include <stdexcept>
#include <thread>

#include "core/text.hpp"
#include "net/locality.hpp"
#include "support/process.hpp"

namespace simulation {
namespace {

using halyard::concat;

constexpr const char* kRouter = "10.255.255.254";
constexpr const char* kRoutersMac = "02:00:00:00:00:01";
constexpr const char* kHostsMac = "02:00:00:00:00:02";

void run_ip(const std::string& commands) {
  // NOLINTNEXTLINE(bugprone-command-processor): a fixed command
  FILE* const input = ::popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "w");
  if (input == nullptr) throw std::runtime_error{"cannot start ip"};
  std::fputs(commands.c_str(), input);
  EXPECT(::pclose(input) == 0);
}

void disable_ipv6() { std::ofstream{"/proc/sys/net/ipv6/conf/default/disable_ipv6"} << 1; }

}  // namespace

std::string address_of(int host) { return concat("10.", host / 250, '.', host % 250, ".1"); }

void become_host(int host) {
  EXPECT(::unshare(CLONE_NEWNET | CLONE_NEWNS) == 0);
  disable_ipv6();
  const std::string file = concat("boot-", host);
  std::ofstream{file} << "00000000-0000-0000-0000-" << 100'000'000'000 + host;
  EXPECT(::mount(file.c_str(), "/proc/sys/kernel/random/boot_id", nullptr, MS_BIND, nullptr) == 0);
}

void route_between(const std::vector<pid_t>& hosts) {
  disable_ipv6();
  std::ofstream{"/proc/sys/net/ipv4/ip_forward"} << 1;
  std::string commands;
  for (int host = 0; const pid_t process : hosts) {
    const std::string cable = concat("host", host);
    const std::string address = address_of(host++);
    commands += concat("link add name ", cable, " address ", kRoutersMac,
                       " type veth peer name wire address ", kHostsMac, " netns ", process, '\n',
                       "link set ", cable, " up\n", "route add ", address, " dev ", cable, '\n',
                       "neighbour add ", address, " lladdr ", kHostsMac, " dev ", cable, '\n');
  }
  run_ip(commands);
}

void bring_up(int host, bool is_cut_off) {
  run_ip(concat("link set lo up\naddress add ", address_of(host), " dev wire\nlink set wire up\n",
                "neighbour add ", kRouter, " lladdr ", kRoutersMac, " dev wire\n",
                is_cut_off ? "" : concat("route add default via ", kRouter, " dev wire onlink\n")));
  while (halyard::outward_addresses({}).empty())
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
}

}  // namespace simulation

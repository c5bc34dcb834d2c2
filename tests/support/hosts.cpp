#include "support/hosts.hpp"

#include <unistd.h>

#include <stdexcept>

namespace test {
namespace {

void run_script(const Line& /*parent*/, const Arguments& arguments) {
  const std::string script = "PATH=$PATH:/usr/sbin:/sbin; " + arguments[0];
  ::execlp("sh", "sh", "-ec", script.c_str(), nullptr);
  EXPECT(false);
}

void hold(const Line& parent, const Arguments& /*arguments*/) {
  parent.tell();
  parent.hear();
}

Arguments new_namespaces(const Host* first) {
  Arguments words = first != nullptr ? first->launcher() : Arguments{"unshare", "--map-root-user"};
  words.insert(words.end(), {"unshare", "--net", "--mount", "--uts"});
  return words;
}

}  // namespace

std::string Host::obstacle() {
  const char* probe =
      "unshare --map-root-user --net --mount sh -ec 'mount -t sysfs sysfs /sys; nsenter -V; "
      "ip link add name a type veth peer name b; ip link add name c type bridge' >/dev/null";
  return Process{run_script, {probe}}.succeeded()
             ? ""
             : "it takes unshare, nsenter, ip, veth, bridges and leave to make user namespaces";
}

Host::Host(const Host* first) : holder_{hold, {}, new_namespaces(first)} {
  holder_.hear();
  run("mount -t sysfs sysfs /sys; ip link set lo up");  // UCX lists the interfaces in /sys.
}

Arguments Host::launcher() const {
  return {"nsenter",
          "--target",
          std::to_string(holder_.id()),
          "--preserve-credentials",
          "--user",
          "--net",
          "--mount",
          "--uts"};
}

void Host::run(const std::string& script) const {
  if (!Process{run_script, {script}, launcher()}.succeeded()) {
    throw std::runtime_error{"failed: " + script};
  }
}

void Host::link(const std::string& name, const std::string& address, const Host& other,
                const std::string& others_address) const {
  const auto bring_up = [&](const std::string& with) {
    // Without `nodad`, an IPv6 address cannot be used for a second or two.
    const char* flags = with.find(':') == std::string::npos ? "" : " nodad";
    return "ip address add " + with + " dev " + name + flags + "; ip link set " + name + " up";
  };
  run("ip link add name " + name + " type veth peer name " + name + " netns " +
      std::to_string(other.holder_.id()) + "; " + bring_up(address));
  other.run(bring_up(others_address));
  // The kernel takes up to a second to report a carrier, and UCX skips an interface without one.
  const std::string wait =
      "until grep -qx up /sys/class/net/" + name + "/operstate; do sleep 0.02; done";
  run(wait);
  other.run(wait);
}

}  // namespace test

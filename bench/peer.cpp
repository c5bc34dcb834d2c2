#include "peer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

[[noreturn]] void throw_gone() { throw std::runtime_error{"the other process has gone"}; }

cpu_set_t allowed_cpus() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  return allowed;
}

}  // namespace

Peer::Peer(std::vector<std::string> arguments) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) {
    throw std::system_error{errno, std::generic_category(), "socketpair"};
  }
  socket_ = ends[0];
  ::fcntl(socket_, F_SETFD, FD_CLOEXEC);
  arguments.insert(arguments.end(), {"--follow", std::to_string(ends[1])});
  follower_.emplace(std::move(arguments));
  ::close(ends[1]);
}

Peer::Peer(int descriptor) : socket_{descriptor} {}

Peer::~Peer() {
  follower_.reset();
  ::close(socket_);
}

void Peer::send(std::string_view text) const {
  if (::send(socket_, text.data(), text.size(), MSG_NOSIGNAL) < 0) throw_gone();
}

std::string Peer::receive() const {
  std::string text(65536, '\0');
  const ssize_t size = ::recv(socket_, text.data(), text.size(), 0);
  if (size <= 0) throw_gone();
  text.resize(static_cast<std::size_t>(size));
  return text;
}

void Peer::check_alive() const {
  pollfd event{.fd = socket_, .events = POLLRDHUP, .revents = 0};
  if (::poll(&event, 1, 0) > 0) throw_gone();
}

void Peer::bind_to_cpu() const {
  if (!try_bind_to_cpu(role() == Role::leader ? 0 : 1))
    throw std::runtime_error{"raw UCX spins, so this needs two CPUs"};
}

bool try_bind_to_cpu(std::size_t index) { return count_cpus() > 1 && try_bind_to_cpus(index, 1); }

bool try_bind_to_cpus(std::size_t first, std::size_t count) {
  if (count_cpus() < first + count) return false;
  const cpu_set_t allowed = allowed_cpus();
  cpu_set_t chosen{};
  for (std::size_t cpu = 0, index = 0; index < first + count; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && index++ >= first) CPU_SET(cpu, &chosen);
  }
  return ::sched_setaffinity(0, sizeof chosen, &chosen) == 0;
}

std::size_t count_cpus() {
  const cpu_set_t allowed = allowed_cpus();
  return CPU_COUNT(&allowed);
}

void allow_all_descriptors() {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
}

}  // namespace bench

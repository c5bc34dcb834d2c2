#include "transport/ucx/tcp_port.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <thread>

#include "core/fork.hpp"
#include "core/per_thread.hpp"
#include "transport/ucx/imports.hpp"

namespace halyard::ucx {
namespace {

// What UCX's TCP transport sends first.
constexpr std::uint64_t kTcpMagic = 0xcafe'babe'1234'5678;

// The kernel holds a silent caller for this long. A real one is silent while its process computes.
constexpr int kSecondsOfSilence = 3600;

struct Shielding {
  bool is_on = false;
};

int listen_for_speakers(int socket, int backlog) {
  if (per_thread<Shielding>().is_on)
    ::setsockopt(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSecondsOfSilence,
                 sizeof kSecondsOfSilence);
  return ::listen(socket, backlog);
}

// The option also tells our ports from those of the program's own UCX workers.
bool is_shielded(int listener) {
  int seconds = 0;
  socklen_t size = sizeof seconds;
  return ::getsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, &size) == 0 &&
         seconds != 0;
}

int accept_no_stray(int listener, sockaddr* address, socklen_t* size) {
  const bool shields = is_shielded(listener);
  const int socket = ::accept(listener, address, size);
  if (!shields) return socket;
  if (socket >= 0) {
    std::uint64_t first = 0;
    if (::recv(socket, &first, sizeof first, MSG_PEEK | MSG_DONTWAIT) > 0 && first == kTcpMagic)
      return socket;
    ::close(socket);
  } else if (errno == EMFILE || errno == ENFILE) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});  // UCX will try again at once.
  }
  errno = EAGAIN;
  return -1;
}

}  // namespace

ShieldedPorts::ShieldedPorts() {
  const ForkDelay delay;
  [[maybe_unused]] static const bool redirected = redirect_in_libucs("accept", accept_no_stray) &&
                                                  redirect_in_libucs("listen", listen_for_speakers);
  per_thread<Shielding>().is_on = true;
}

ShieldedPorts::~ShieldedPorts() { per_thread<Shielding>().is_on = false; }

}  // namespace halyard::ucx

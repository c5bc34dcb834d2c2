// usage: switch PORTS MEGABITS MICROSECONDS
// An Ethernet switch whose ports have a set rate and delay, for kernels with or without netem. It
// makes the TAP devices port0, port1 and so on, prints a line, and runs until its input ends. The
// last byte of a frame's destination address is the number of its port. No frame is dropped.

#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <iostream>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

// A virtio header precedes each frame, so that TCP's large segments pass undivided.
constexpr std::size_t kVirtioHeader = 10;
constexpr std::size_t kAddress = 6;
constexpr std::size_t kLargestFrame = std::size_t{128} << 10U;

int open_tap(const std::string& name) {
  const int tap = ::open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  ifreq request{};
  // NOLINTBEGIN(cppcoreguidelines-pro-type-union-access): the kernel's layout
  name.copy(static_cast<char*>(request.ifr_name), IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  // NOLINTEND(cppcoreguidelines-pro-type-union-access)
  if (tap < 0 || ::ioctl(tap, TUNSETIFF, &request) != 0 ||
      ::ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) != 0)
    throw std::system_error{errno, std::system_category(), "no TAP device from /dev/net/tun"};
  return tap;
}

class Switch {
 public:
  Switch(int ports, double megabits, std::chrono::microseconds delay)
      : byte_time_{8000 / megabits}, delay_{delay} {
    for (int port = 0; port < ports; ++port) {
      ports_.push_back({.tap = open_tap("port" + std::to_string(port))});
      events_.push_back({.fd = ports_.back().tap, .events = POLLIN, .revents = 0});
    }
    events_.push_back({.fd = STDIN_FILENO, .events = POLLIN, .revents = 0});
  }

  void run() {
    while (events_.back().revents == 0) {
      const auto due = deliver();
      const std::chrono::nanoseconds wait = std::max(due - Clock::now(), Clock::duration{});
      const timespec timeout{.tv_sec = wait.count() / std::nano::den,
                             .tv_nsec = wait.count() % std::nano::den};
      ::ppoll(events_.data(), events_.size(), &timeout, nullptr);
      for (std::size_t port = 0; port < ports_.size(); ++port) {
        if (events_[port].revents != 0) take_from(port);
      }
    }
  }

 private:
  struct Frame {
    Clock::time_point due;
    std::vector<unsigned char> bytes;
  };

  struct Port {
    int tap = -1;
    Clock::time_point busy_until{};
    std::deque<Frame> frames{};
  };

  void take_from(std::size_t source) {
    const ssize_t size = ::read(ports_[source].tap, buffer_.data(), buffer_.size());
    if (std::cmp_less(size, kVirtioHeader + kAddress)) return;
    const auto frame = std::span{buffer_}.first(static_cast<std::size_t>(size));
    const auto address = frame.subspan(kVirtioHeader, kAddress);
    const bool is_for_all = (address.front() & 1U) != 0;
    for (std::size_t target = 0; target < ports_.size(); ++target) {
      if (is_for_all ? target != source : target == address.back()) queue(ports_[target], frame);
    }
  }

  void queue(Port& port, std::span<const unsigned char> frame) const {
    const auto on_wire = static_cast<double>(frame.size() - kVirtioHeader) * byte_time_;
    port.busy_until =
        std::max(port.busy_until, Clock::now()) + std::chrono::ceil<Clock::duration>(on_wire);
    port.frames.push_back({.due = port.busy_until + delay_, .bytes = {frame.begin(), frame.end()}});
  }

  /// Returns when the next frame is due.
  Clock::time_point deliver() {
    auto next = Clock::now() + std::chrono::seconds{1};
    for (Port& port : ports_) {
      for (; !port.frames.empty() && port.frames.front().due <= Clock::now();
           port.frames.pop_front()) {
        const std::vector<unsigned char>& bytes = port.frames.front().bytes;
        // A port that is not up yet refuses frames with EIO.
        if (::write(port.tap, bytes.data(), bytes.size()) < 0 && errno != EIO)
          throw std::system_error{errno, std::system_category(), "cannot deliver a frame"};
      }
      if (!port.frames.empty()) next = std::min(next, port.frames.front().due);
    }
    return next;
  }

  std::chrono::duration<double, std::nano> byte_time_;
  std::chrono::microseconds delay_;
  std::vector<Port> ports_;
  std::vector<pollfd> events_;
  std::vector<unsigned char> buffer_ = std::vector<unsigned char>(kLargestFrame);
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments{argv + 1, argv + argc};
  ::prctl(PR_SET_TIMERSLACK, 1);  // The default would add up to 50 microseconds to each delay.
  Switch ports{std::stoi(arguments.at(0)), std::stod(arguments.at(1)),
               std::chrono::microseconds{std::stoi(arguments.at(2))}};
  std::cout << "ready\n" << std::flush;
  ports.run();
} catch (const std::exception& error) {
  std::cerr << "switch: " << error.what() << '\n';
  return 1;
}

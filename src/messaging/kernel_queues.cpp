#include "messaging/kernel_queues.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <string>

#include "core/text.hpp"

namespace halyard::messaging {

std::optional<std::uint64_t> longest_send_queue(int epoll) {
  std::ifstream description{concat("/proc/self/fdinfo/", epoll)};
  if (!description) return std::nullopt;
  std::uint64_t longest = 0;
  for (std::string line; std::getline(description, line);) {
    if (!line.starts_with("tfd:")) continue;
    const std::string_view number = trim(std::string_view{line}.substr(4));
    int watched = -1;
    std::from_chars(number.begin(), number.end(), watched);
    int bytes = 0;
    const bool is_socket = ::ioctl(watched, SIOCOUTQ, &bytes) == 0;
    longest = std::max(longest, is_socket ? static_cast<std::uint64_t>(bytes)
                                          : longest_send_queue(watched).value_or(0));
  }
  return longest;
}

}  // namespace halyard::messaging

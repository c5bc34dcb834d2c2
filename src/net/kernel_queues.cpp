#include "net/kernel_queues.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace halyard {
namespace {

// The descriptors in an epoll set. It reads them all before the caller recurses, so that one free
// descriptor is enough however deeply the sets are nested.
std::optional<std::vector<int>> watched_by(int epoll) {
  std::ifstream description{concat("/proc/self/fdinfo/", epoll)};
  if (!description) return std::nullopt;
  std::vector<int> watched;
  for (std::string line; std::getline(description, line);) {
    if (!line.starts_with("tfd:")) continue;
    const std::string_view number = trim(std::string_view{line}.substr(4));
    std::from_chars(number.begin(), number.end(), watched.emplace_back(-1));
  }
  return watched;
}

}  // namespace

std::optional<std::uint64_t> longest_send_queue(int epoll) {
  const auto descriptors = watched_by(epoll);
  if (!descriptors) return std::nullopt;
  std::uint64_t longest = 0;
  for (const int watched : *descriptors) {
    int bytes = 0;
    const auto queued = ::ioctl(watched, SIOCOUTQ, &bytes) == 0 ? static_cast<std::uint64_t>(bytes)
                                                                : longest_send_queue(watched);
    if (!queued) return std::nullopt;
    longest = std::max(longest, *queued);
  }
  return longest;
}

}  // namespace halyard

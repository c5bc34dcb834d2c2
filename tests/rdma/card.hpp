#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>

namespace test {

/// Counts what Soft-RoCE's card does from now on, which also shows that a test has not gone over
/// TCP.
class CardCounter {
 public:
  /// Whether its packets could have carried `bytes`.
  [[nodiscard]] bool has_sent(std::uint64_t bytes) const {
    constexpr std::uint64_t largest_packet = 4096;
    return (read("sent_pkts") - packets_) * largest_packet >= bytes;
  }

  /// Sends, which take the receiver's processor. RDMA writes and reads do not count.
  [[nodiscard]] std::uint64_t messages() const { return read("rdma_recvs") - messages_; }

 private:
  static std::uint64_t read(const std::string& counter) {
    std::uint64_t count = 0;
    std::ifstream{"/sys/class/infiniband/rxe0/ports/1/hw_counters/" + counter} >> count;
    return count;
  }

  std::uint64_t packets_ = read("sent_pkts");
  std::uint64_t messages_ = read("rdma_recvs");
};

/// The kernel's line for each of the card's objects of a kind, such as "mr" or "qp", that has
/// `word`. A line has a number that is not used again.
inline std::multiset<std::string> objects_on_card(const std::string& kind,
                                                  const std::string& word = {}) {
  // NOLINTNEXTLINE(bugprone-command-processor): a fixed command
  std::FILE* const output = ::popen(("rdma resource show " + kind).c_str(), "r");
  if (output == nullptr) throw std::runtime_error{"cannot run rdma"};
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> owner{output, ::pclose};
  std::multiset<std::string> lines;
  for (std::array<char, 512> line{}; std::fgets(line.data(), line.size(), output) != nullptr;) {
    // What follows may change, such as a count of users.
    const std::string text{line.data()};
    if (text.find(word) != std::string::npos) lines.insert(text.substr(0, text.find(" users ")));
  }
  return lines;
}

}  // namespace test

#pragma once

#include <cstdint>
#include <fstream>

namespace test {

/// Counts the packets that Soft-RoCE's card sends, which shows that a test has not gone over TCP.
class CardCounter {
 public:
  /// Whether the packets since this was made could have carried `bytes`.
  [[nodiscard]] bool has_sent(std::uint64_t bytes) const {
    constexpr std::uint64_t largest_packet = 4096;
    return (packets() - before_) * largest_packet >= bytes;
  }

 private:
  static std::uint64_t packets() {
    std::uint64_t count = 0;
    std::ifstream{"/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"} >> count;
    return count;
  }

  std::uint64_t before_ = packets();
};

}  // namespace test

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <halyard/memory/buffer.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "role.hpp"

namespace bench {

enum class Test : std::uint8_t {
  latency,       // Ping-pong. Each side sends on what it just received, so no cache hides the copy.
  bandwidth,     // A window of messages in flight, then one acknowledgement.
  rate,          // The same for small messages, as OSU's message-rate test does it.
  rate_awaited,  // One message after the other, each awaited, and one acknowledgement at the end.
};

std::string_view name_of(Test test);

constexpr bool is_rate(Test test) { return test == Test::rate || test == Test::rate_awaited; }

/// Messages start with a counter, which shows that none was skipped.
inline constexpr std::size_t kSmallest = sizeof(std::uint64_t);

inline std::uint64_t counter_of(halyard::ConstView message) {
  std::uint64_t counter = 0;
  std::memcpy(&counter, message.data(), sizeof counter);
  return counter;
}

inline void set_counter(halyard::MutableView message, std::uint64_t counter) {
  std::memcpy(message.data(), &counter, sizeof counter);
}

/// Where each process keeps its messages.
struct Kinds {
  /// Such as "host", or "host-device" for a mixed pair.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool need_device() const { return needs_device(leader) || needs_device(follower); }

  halyard::MemoryKind leader{};
  halyard::MemoryKind follower{};
};

/// Some milliseconds of one test at one size.
struct Block {
  Test test = Test::latency;
  std::size_t bytes = 0;
  std::size_t steps = 0;
  /// For the memory test. Its messages have no counter, which the CPU could not set on a device.
  std::optional<Kinds> kinds{};

  [[nodiscard]] bool counts() const { return !kinds; }
  /// Messages in flight at once.
  [[nodiscard]] std::size_t window() const;
  /// What the block's time is divided by.
  [[nodiscard]] std::size_t messages() const;
};

/// The memory that all contenders send from and receive into.
class Arena {
 public:
  /// Fills the leader's messages with a pattern, and spoils the follower's.
  halyard::MutableView prepare(const Block& block, Role role);

  /// Throws if any byte is not what the block should have left.
  void check(const Block& block);

 private:
  halyard::Buffer storage_;
  halyard::MutableView messages_;
  std::vector<std::byte> pattern_;
  std::vector<std::byte> on_host_;
};

}  // namespace bench

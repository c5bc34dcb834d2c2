#include "workload.hpp"

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>

namespace bench {
namespace {

constexpr std::size_t kPage = 4096;

// A prime period, so that no misplaced page or segment goes unseen.
std::byte pattern_at(std::size_t index) { return static_cast<std::byte>(index % 251); }

}  // namespace

std::string_view name_of(Test test) {
  switch (test) {
    case Test::latency:
      return "latency";
    case Test::bandwidth:
      return "bandwidth";
    case Test::rate:
      return "rate";
    case Test::rate_awaited:
      break;
  }
  return "rate_awaited";
}

std::size_t Block::window() const {
  return test == Test::bandwidth || test == Test::rate
             ? std::clamp<std::size_t>((16 << 20) / bytes, 1, 64)
             : 1;
}

std::size_t Block::messages() const { return steps * (test == Test::latency ? 2 : window()); }

std::span<std::byte> Arena::prepare(const Block& block, Role role) {
  const std::size_t size = block.window() * block.bytes;
  storage_.resize(std::max(storage_.size(), size + kPage));
  void* start = storage_.data();
  std::size_t room = storage_.size();
  messages_ = {static_cast<std::byte*>(std::align(kPage, size, start, room)), size};
  if (role == Role::follower) {
    std::ranges::fill(messages_, std::byte{0xff});
  } else {
    for (std::size_t i = 0; i < size; ++i) messages_[i] = pattern_at(i);
    set_counter(messages_, 0);
  }
  return messages_;
}

void Arena::check(const Block& block) const {
  bool right = counter_of(messages_) == block.steps;
  for (std::size_t i = kSmallest; i < messages_.size(); ++i) right &= messages_[i] == pattern_at(i);
  if (!right) {
    throw std::runtime_error{"wrong bytes after " + std::string{name_of(block.test)} + " of " +
                             std::to_string(block.bytes) + " bytes"};
  }
}

}  // namespace bench

#include "workload.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace bench {
namespace {

// Enough to start on a page.
constexpr std::size_t kLeastStorage = std::size_t{1} << 20U;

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

std::string Kinds::name() const {
  const std::string first{to_string(leader)};
  return leader == follower ? first : first + '-' + std::string{to_string(follower)};
}

std::size_t Block::window() const {
  return test == Test::bandwidth || test == Test::rate
             ? std::clamp<std::size_t>((16 << 20) / bytes, 1, 64)
             : 1;
}

std::size_t Block::messages() const { return steps * (test == Test::latency ? 2 : window()); }

halyard::MutableView Arena::prepare(const Block& block, Role role) {
  const std::size_t size = block.window() * block.bytes;
  const Kinds kinds = block.kinds.value_or(Kinds{});
  const halyard::MemoryKind kind = role == Role::leader ? kinds.leader : kinds.follower;
  if (storage_.size() < size || storage_.kind() != kind) {
    storage_ = {};
    storage_ = {kind, std::max(size, kLeastStorage)};
  }
  messages_ = storage_.subview(0, size);
  while (pattern_.size() < size) pattern_.push_back(pattern_at(pattern_.size()));
  on_host_.assign(size, std::byte{0xff});
  halyard::copy(messages_,
                halyard::ConstView{role == Role::leader ? pattern_ : on_host_}.subview(0, size));
  if (role == Role::leader && block.counts()) set_counter(messages_, 0);
  return messages_;
}

void Arena::check(const Block& block) {
  halyard::copy(on_host_, messages_);
  const std::ptrdiff_t start = block.counts() ? kSmallest : 0;
  const bool right = (!block.counts() || counter_of(on_host_) == block.steps) &&
                     std::equal(on_host_.begin() + start, on_host_.end(), pattern_.begin() + start);
  if (!right) {
    throw std::runtime_error{"wrong bytes after " + std::string{name_of(block.test)} + " of " +
                             std::to_string(block.bytes) + " bytes"};
  }
}

}  // namespace bench

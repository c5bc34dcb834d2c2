#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/fork.hpp"

// Keeps a forked child from using state that it inherited: the shared memory is still its parent's,
// and a mutex may be held by a thread that the child does not have.
namespace halyard {

/// Remembers the process in which it was made.
class Provenance {
 public:
  /// True in a forked child of that process.
  [[nodiscard]] bool is_inherited() const { return depth_ != fork_depth(); }

 private:
  std::uint32_t depth_ = fork_depth();
};

/// This process's one `T`. A forked child gets a new one. None is ever destroyed, because objects
/// with static lifetimes may use it later.
template <class T>
T& per_process() {
  struct Instance {
    Provenance provenance;
    T value{};
    /// Keeps the parent's instance reachable, for leak checkers.
    Instance* inherited = nullptr;
  };
  static constinit std::atomic<Instance*> current{nullptr};
  Instance* known = current.load();
  while (known == nullptr || known->provenance.is_inherited()) [[unlikely]] {
    auto fresh = std::make_unique<Instance>();
    fresh->inherited = known;
    if (current.compare_exchange_strong(known, fresh.get())) known = fresh.release();
  }
  return known->value;
}

}  // namespace halyard

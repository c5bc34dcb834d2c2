#pragma once

#include <cstdint>

namespace halyard {

/// Makes a `fork` on another thread wait, so that no child inherits a process-wide lock that is
/// held, or the half-changed state behind it. Delays do not exclude each other, and may nest.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

/// The number of forks between the first process and this one. It tells a child from its parent
/// and, unlike a process id, cannot be reused by a descendant.
std::uint32_t fork_depth();

}  // namespace halyard

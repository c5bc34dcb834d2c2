#pragma once

#include <cstdint>

namespace halyard {

/// Makes a `fork` on another thread wait, so that no child inherits a process-wide lock that is
/// taken, or the half-changed state behind it. Threads do not wait for each other, and it may nest.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

/// One more in a forked child than in its parent. Unlike a process id, it cannot come round again.
std::uint32_t fork_depth();

}  // namespace halyard

#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <optional>

#include "communicator/lock_word.hpp"
#include "communicator/one_sided/wire.hpp"
#include "job/node_control_block.hpp"

namespace halyard::communicator::one_sided {

/// A mutex in shared memory, which the kernel frees if its holder dies.
class RobustMutex {
 public:
  /// Call it once, before another process can see the mutex.
  void initialise() {
    pthread_mutexattr_t attributes{};
    ::pthread_mutexattr_init(&attributes);
    ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    ::pthread_mutex_init(&mutex_, &attributes);
    ::pthread_mutexattr_destroy(&attributes);
  }

  void lock() {
    // Most holders change one element, which takes far less time than a sleep.
    constexpr int tries_before_sleeping = 200;
    int result = EBUSY;
    for (int tries = 0; result == EBUSY && tries < tries_before_sleeping; ++tries)
      result = ::pthread_mutex_trylock(&mutex_);
    if (result == EBUSY) result = ::pthread_mutex_lock(&mutex_);
    if (result == EOWNERDEAD) ::pthread_mutex_consistent(&mutex_);
  }
  void unlock() { ::pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_;
};

/// What the ranks of a host share about one rank's part.
struct PartControl {
  alignas(kSharingDistance) LockWord lock;
  job::NodeControlBlock::Watchers watchers;
  /// Held for each atomic update of the part, by whichever process makes it.
  alignas(kSharingDistance) RobustMutex updating;
  /// This rank holds it while the kernel copies for it, so that a closing owner can wait for that.
  alignas(kSharingDistance) RobustMutex copying;
  alignas(kSharingDistance) std::atomic<bool> is_closed;
};

/// Names a process, and shows whether its id still stands for it.
struct ProcessMark {
  std::int64_t id = 0;
  /// Where that process keeps the random `token`.
  std::uint64_t token_address = 0;
  std::uint64_t token = 0;
};

/// What each rank tells the others as they make a window.
struct PartInfo {
  std::uint64_t kind = 0;
  std::uint64_t size = 0;
  /// Of exposed memory, in its owner's process.
  std::uint64_t start = 0;
  Address address{};
  ProcessMark process{};
};

/// One rank's part, as this rank reaches it.
struct WindowPart : PartInfo {
  enum class Path : std::uint8_t { messages, memory, kernel };

  Path path = Path::messages;
  /// For the path `memory`.
  std::byte* memory = nullptr;
  /// Null unless the rank shares this one's segment.
  PartControl* control = nullptr;
  /// For the path `kernel`: when `process` was last checked.
  std::int64_t checked_at = 0;
  /// The lock that this rank holds on it.
  std::optional<LockMode> held{};
  bool is_awaited = false;
};

}  // namespace halyard::communicator::one_sided

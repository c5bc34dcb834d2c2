#pragma once

#include <halyard/collective/detail/window_descriptors.hpp>
#include <map>
#include <memory>

#include "communicator/one_sided/wire.hpp"
#include "progress/pending.hpp"

namespace halyard::communicator::one_sided {

class Window;

/// The locks of a window. A rank takes the `LockWord` of a part on its host by itself. For a rank
/// of another host, the part's owner takes it.
class Locks {
 public:
  explicit Locks(Window& window);
  Locks(const Locks&) = delete;
  Locks& operator=(const Locks&) = delete;
  ~Locks();

  void start(const detail::PartLockDescriptor& lock, Request& request);
  /// For a rank that shares this one's segment.
  bool try_take(int rank, LockMode mode);
  /// Throws `bad_argument` unless this rank holds that lock.
  void unlock(int rank);

  /// For a `lock`, an `unlock` or an `abandon`.
  void on_message(int origin, const Head& head);

  /// Ends all waits, and abandons the locks that this rank holds.
  void close();

 private:
  class WordWait;
  class OwnWait;
  class ProxyLock;

  void announce_change(int rank);

  Window& window_;
  /// By the part's rank.
  std::map<int, std::unique_ptr<OwnWait>> own_waits_;
  /// By the rank that this one's part is locked for.
  std::map<int, std::unique_ptr<ProxyLock>> proxies_;
};

}  // namespace halyard::communicator::one_sided

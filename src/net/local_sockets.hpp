#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "memory/shared_segment.hpp"

// Unix sockets with abstract names, which leave nothing in the file system.
namespace halyard {

/// A socket by which other processes of this host wake this one.
class Doorbell {
 public:
  Doorbell();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Readable once it has been rung, until `silence`.
  [[nodiscard]] int descriptor() const { return socket_.number(); }
  void silence() const;
  void ring(const std::string& name) const;

 private:
  FileDescriptor socket_;
  std::string name_;
};

/// Lies in shared memory, and tells other processes that its owner wants its doorbell rung.
class SleepFlag {
 public:
  void raise() { count_ = (count_ | 1U) + 2; }

  /// Lowers the flag only after `ring`, so that a process that stops in between silences no other.
  template <class Ring>
  void ring_if_raised(Ring ring) {
    std::uint32_t seen = count_;
    if (seen % 2 == 0) return;
    ring();
    count_.compare_exchange_strong(seen, seen + 1);
  }

 private:
  /// Odd while raised, and different each time, so that a late ringer cannot lower a newer flag.
  std::atomic<std::uint32_t> count_;
};

/// A socket on which this process receives the descriptors of segments that it cannot open through
/// /proc, as when their maker is not dumpable. Nothing here blocks, and both ends deal only with
/// their own user. All functions throw a system error.
class SegmentInbox {
 public:
  /// All zeros for none.
  using Name = std::array<char, 8>;

  SegmentInbox();

  [[nodiscard]] const Name& name() const { return name_; }

  /// The segment's maker must not have withdrawn its offer.
  static void send(const Name& inbox, const SharedSegment& segment);

  /// Maps the next segment, which must have been sent already.
  [[nodiscard]] SharedSegment take(const SharedSegment::Handle& handle) const;

 private:
  FileDescriptor socket_;
  Name name_{};
};

}  // namespace halyard

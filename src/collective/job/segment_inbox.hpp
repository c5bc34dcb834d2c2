#pragma once

#include <array>

#include "memory/shared_segment.hpp"

namespace halyard::collective {

/// A local socket on which this process is passed the descriptors of segments. It is for makers
/// whose /proc is closed to it, as that of a process that is not dumpable is. Nothing here waits,
/// and both ends deal only with their own user. All functions throw a system error.
class SegmentInbox {
 public:
  /// All zeros for none.
  using Name = std::array<char, 8>;

  SegmentInbox();

  [[nodiscard]] const Name& name() const { return name_; }

  /// The segment must be on offer.
  static void send(const Name& inbox, const SharedSegment& segment);

  /// Maps the next segment, which must have been sent already.
  [[nodiscard]] SharedSegment take(const SharedSegment::Handle& handle) const;

 private:
  Descriptor socket_;
  Name name_{};
};

}  // namespace halyard::collective

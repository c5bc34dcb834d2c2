#pragma once

#include <cstdint>
#include <halyard/collective/communicator.hpp>

namespace halyard::communicator {

/// A rank's messages to itself go through a link like any others, and so take several polls. But a
/// program expects a test to see at once what its own earlier calls have brought about.
class HALYARD_API OwnMessages {
 public:
  /// Lets them move as far as they can, within a bound. False if nothing has happened to them since
  /// the last call. `target` is any communicator of the job. Any thread may call it.
  bool catch_up(detail::Object& target);

 private:
  std::uint64_t activity_seen_ = 0;
};

}  // namespace halyard::communicator

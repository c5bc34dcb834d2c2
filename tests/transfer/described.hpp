#pragma once

#include "transfer/remote.hpp"

namespace test {

/// What the initiator believes of a region. A test changes it to make a faulty initiator.
inline halyard::transfer::Description& described(const halyard::RemoteRegion& remote) {
  return halyard::transfer::Remote::of(*halyard::detail::HandleAccess::state_of(remote)).region;
}

}  // namespace test

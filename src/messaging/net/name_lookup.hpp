#pragma once

#include <future>
#include <memory>
#include <vector>

#include "messaging/loop/descriptor.hpp"
#include "messaging/net/address.hpp"

namespace halyard::messaging {

/// Resolves a name on a thread of its own. The system's resolver cannot be interrupted, so
/// destroying this only leaves that thread to finish alone.
class NameLookup {
 public:
  explicit NameLookup(const HostAndPort& address);

  /// Readable once `result` will not block.
  [[nodiscard]] int descriptor() const { return finished_->number(); }
  std::vector<SocketAddress> result() { return result_.get(); }

 private:
  std::shared_ptr<Descriptor> finished_;
  std::future<std::vector<SocketAddress>> result_;
};

}  // namespace halyard::messaging

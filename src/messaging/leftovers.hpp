#pragma once

#include <cstdint>
#include <string>

#include "core/intrusive_list.hpp"
#include "protocol/receiver.hpp"

namespace halyard::messaging {

/// Bounds what kept clients leave behind under ids that nothing has ever asked for. Making live
/// clients wait for those to be received could stop the worker for good, so the oldest are dropped,
/// and the worker reports that.
class Leftovers {
 public:
  struct Client : ListHook<> {
    protocol::Receiver& receiver;
    const std::string& address;
    std::uint64_t bytes = 0;
  };

  explicit Leftovers(std::uint64_t limit) : limit_{limit} {}

  void add(Client& client);
  void remove(Client& client);

 private:
  std::uint64_t limit_;
  std::uint64_t bytes_ = 0;
  List<Client> clients_;  // Oldest first.
};

}  // namespace halyard::messaging

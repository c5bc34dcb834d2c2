#pragma once

#include <cstdint>
#include <string>

#include "core/intrusive_list.hpp"
#include "protocol/receiver.hpp"

namespace halyard::messaging {

/// Bounds the memory of messages that a listener's kept clients leave behind when they go, under
/// ids that nothing has ever received. Making live clients wait for that memory could stop the
/// worker for good, so the oldest messages are dropped, with an error in the log.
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

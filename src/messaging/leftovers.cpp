#include "messaging/leftovers.hpp"

#include <utility>

#include "core/log.hpp"

namespace halyard::messaging {

void Leftovers::add(Client& client) {
  const std::uint64_t unwanted = client.receiver.unwanted_bytes();
  if (unwanted == 0) return;
  bytes_ += client.bytes = unwanted + protocol::CreditWindow::kConnectionOverhead;
  clients_.push_back(client);
  while (bytes_ > limit_) {
    Client& oldest = clients_.front();
    remove(oldest);
    if (const std::size_t count = oldest.receiver.drop_unwanted(); count != 0) {
      log(LogLevel::error, "dropped ", count, " messages that ", oldest.address,
          " left behind, because nothing receives their ids");
    }
  }
}

void Leftovers::remove(Client& client) {
  leave_list<>(client);
  bytes_ -= std::exchange(client.bytes, 0);
}

}  // namespace halyard::messaging

#include "transfer/peer.hpp"

namespace halyard::transfer {

Peer* Peer::of(messaging::Connection& connection) {
  if (!connection.channel().is_open()) return nullptr;
  if (connection.companion() == nullptr) {
    const auto peer = std::make_shared<Peer>(connection);
    connection.engine().resources().adopt(peer);
    connection.companion() = peer.get();
    connection.channel().on_keys_void = [&initiator = peer->initiator_](std::uint64_t epoch) {
      initiator.on_new_epoch(epoch);
    };
  }
  return static_cast<Peer*>(connection.companion());
}

void Peer::on_connection_end() {
  connection_->channel().on_keys_void = nullptr;
  target_.close();
  initiator_.close();
  mappings_.clear();
  while (!grants_.empty()) grants_.front().revoke();
  connection_->engine().loop().defer(*this);
}

void Peer::run_deferred() {
  initiator_.advance();
  if (connection_->companion() == nullptr && !initiator_.is_connecting())
    connection_->engine().resources().retire(*this);
}

}  // namespace halyard::transfer

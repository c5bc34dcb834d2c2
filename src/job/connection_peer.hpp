#pragma once

#include "job/connection_table.hpp"
#include "job/inquest.hpp"

namespace halyard::job {

/// The state of the connection to one rank. It is also the operation that waits for that
/// connection's end.
struct ConnectionTable::Peer final : protocol::WaitOperation {
  /// `in_doubt`: the connection or the dial has failed, and an inquest is finding out why.
  enum class State : std::uint8_t { idle, connecting, open, in_doubt, ended };

  Peer(ConnectionTable& its_connections, int its_rank)
      : connections{its_connections}, rank{its_rank} {}

  void finish(const error_code& error) override { connections.on_connection_end(*this, error); }

  ConnectionTable& connections;
  int rank;
  State state = State::idle;
  bool has_device_fault = false;
  Ending ending{};
  std::string cause;
  List<Waiter, Waiter> waiters;
  Connection* connection = nullptr;
  Endpoint handle;
  std::unique_ptr<Inquest> inquest;
};

}  // namespace halyard::job

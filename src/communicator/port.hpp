#pragma once

#include <halyard/messaging/worker.hpp>

#include "communicator/bridge.hpp"

// Ways for the leaders of two groups to reach each other when they have no communicator in common.

namespace halyard::communicator {

/// Listens for the leaders of other groups, which must prove the secret in its name.
class HALYARD_API GroupPort {
 public:
  /// `address` is as for `Worker::listen`. The name is at most `longest_name` characters.
  GroupPort(Worker& worker, std::string_view address, std::size_t longest_name);

  /// One printable word with the addresses and the secret.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Waits for the next leader that has not given up. Throws if the port is closed meanwhile, or
  /// if the collectives of `local` fail.
  Swap accept(const Communicator& local);
  void close() { listener_.close(); }

 private:
  Listener listener_;
  std::string name_;
};

/// Waits until the port of that name accepts, or the collectives of `local` fail. Without a
/// timeout, `Settings::join_timeout` applies.
HALYARD_API Swap connect_to_port(Worker& worker, const Communicator& local, std::string_view name,
                                 Timeout timeout);

/// For a connected stream socket of the program's, which must outlive the result. It reads nothing
/// beyond the other leader's texts, and polls the worker of `local` while it waits.
HALYARD_API Swap swap_over_socket(const Communicator& local, int descriptor);

}  // namespace halyard::communicator

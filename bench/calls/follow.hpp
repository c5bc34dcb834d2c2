#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "load.hpp"
#include "orders.hpp"

namespace bench::calls {

/// The clients of one thread, each with a connection of its own.
class Clients {
 public:
  Clients() = default;
  Clients(const Clients&) = delete;
  Clients& operator=(const Clients&) = delete;
  virtual ~Clients() = default;

  /// Keeps `load.in_flight()` calls under way until the load starts no more. Throws if one fails.
  virtual void run(Load& load) = 0;

  [[nodiscard]] virtual std::size_t on_shared_memory() const { return 0; }
};

struct Library {
  /// Starts threads that echo each call for as long as the process lives, and returns their
  /// address.
  std::function<std::string(const Part&)> serve;
  std::function<std::unique_ptr<Clients>(const Part&, std::size_t count)> connect;
  /// If it is set, it runs once before the others.
  std::function<void(const Part&)> prepare{};
};

/// Is the server or the clients of one contender, until the leader kills this process.
[[noreturn]] void follow(int leader_socket, const Library& library);

Library halyard_library();

}  // namespace bench::calls

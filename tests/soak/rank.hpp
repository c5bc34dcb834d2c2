#pragma once

#include <cstdint>
#include <random>

#include "support/side.hpp"

namespace soak {

/// One rank's part in random collectives, tagged messages and transfers, some of them cut short.
/// It throws `std::logic_error` at a wrong result, and `system_error` when the job fails.
class Rank {
 public:
  /// All ranks give the same seed.
  Rank(test::Side& side, halyard::Communicator world, std::uint64_t seed)
      : side_{side}, world_{std::move(world)}, random_{seed} {}

  void step();
  /// Takes each kind of step, so that what is made on first use is there.
  void warm_up();

  halyard::Communicator& world() { return world_; }

 private:
  void run_collective(halyard::Communicator& ranks);
  void cut_collective_short();
  void pass_message();
  void use_regions(halyard::MemoryKind kind);
  void write_and_read(halyard::RemoteRegion& remote, std::size_t count, std::uint64_t salt);

  /// Repeats `operation(timeout, error)` until it is no longer cut short.
  template <class Operation>
  void persist(const char* what, Operation operation);
  int random_rank();
  std::size_t random_count();

  test::Side& side_;
  halyard::Communicator world_;
  /// Gives every rank the same numbers, so all must draw alike.
  std::mt19937_64 random_;
  std::mt19937_64 own_random_{random_() + static_cast<std::uint64_t>(world_.rank())};
};

}  // namespace soak

#pragma once

namespace halyard::mpi {

/// While any of these lives, a thread polls the worker when the program does not.
class Standby {
 public:
  Standby();
  Standby(const Standby&) = delete;
  Standby& operator=(const Standby&) = delete;
  ~Standby();
};

}  // namespace halyard::mpi

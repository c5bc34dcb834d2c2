#pragma once

#include "scale/board.hpp"

namespace simulation {

/// From now on, counts this process's use of sockets. That of `launcher_socket` is left out.
void start_counting(Counts& counts, int launcher_socket);

}  // namespace simulation

#pragma once

#include <sched.h>

#include <vector>

namespace halyard::run {

/// Divides this process's processors among the ranks: whole cores if there are enough, and else
/// hardware threads. Empty if even those are too few.
std::vector<cpu_set_t> divide_processors(int ranks);

}  // namespace halyard::run

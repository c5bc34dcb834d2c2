#pragma once

#include "tools/run/plan.hpp"

namespace halyard::run {

/// Runs the job to its end, and returns halyard-run's exit status.
int supervise(const Plan& plan);

}  // namespace halyard::run

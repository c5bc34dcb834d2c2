#pragma once

#include <functional>
#include <halyard/collective/join_options.hpp>
#include <stop_token>

#include "bootstrap/exchange.hpp"

namespace halyard::bootstrap {

/// Meets the other ranks at the address that rank 0 puts into `options.store`, and calls `use`.
/// Nothing else passes through the store, so a rank makes about one call however large the job is.
void meet_by_store(const JoinOptions& options, const Network& network, Deadline deadline,
                   const std::stop_token& stop, const std::function<void(Exchange&)>& use);

}  // namespace halyard::bootstrap

#pragma once

#include <functional>
#include <halyard/collective/communicator.hpp>
#include <span>
#include <string>

// Lets some ranks of a job work together, while its other ranks take no part.

namespace halyard::communicator {

/// Makes a communicator of some ranks of `world`, whose ranks are its job's. They alone call it,
/// and meet there with `tag`. It fails if `parent` or one of them does.
HALYARD_API Communicator form_among(const Communicator& parent, const Communicator& world,
                                    std::span<const int> ranks, int tag);

/// Sends another process a text, and returns the one that it sends.
using Swap = std::function<std::string(const std::string&)>;

/// For one `rank` of `world`. The other arguments are as in `form_among`.
HALYARD_API Swap swap_with(const Communicator& parent, const Communicator& world, int rank,
                           int tag);

}  // namespace halyard::communicator

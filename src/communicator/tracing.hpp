#pragma once

#include "communicator/state.hpp"
#include "trace/event.hpp"

namespace halyard::communicator {

/// Describes a tagged message to or from `rank`, which may be any number.
void outline_message(const CommunicatorState& communicator, trace::Event::Role role, int rank,
                     int tag, trace::Event& event);

}  // namespace halyard::communicator

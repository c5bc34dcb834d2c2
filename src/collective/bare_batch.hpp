#pragma once

#include "collective/group.hpp"

namespace halyard::collective {

/// For a send that nobody waits for yet. Puts it into a batch, if it is small and would have to
/// wait anyway, or if it is part of a burst over TCP. Otherwise it does nothing.
bool try_batch(Group& group, int rank, const protocol::MessageOutline& message, Protocol protocol,
               detail::Completion& completion);

}  // namespace halyard::collective

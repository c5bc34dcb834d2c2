#pragma once

#include <halyard/memory/buffer.hpp>
#include <halyard/memory/queue.hpp>
#include <vector>

// Holds buffers that queued device work may still use, until they can be freed. Thread-safe.
namespace halyard {

void retire(Buffer buffer, std::vector<Event> unused_after);

/// Frees the retired buffers whose events have all happened.
void free_retired();

}  // namespace halyard

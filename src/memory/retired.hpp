#pragma once

#include <halyard/memory/buffer.hpp>
#include <halyard/memory/queue.hpp>
#include <vector>

// Buffers that queued work may still use, on their way back to the pools. Thread-safe.
namespace halyard {

void retire(Buffer buffer, std::vector<Event> unused_after);

/// Frees those whose events have all happened.
void free_retired();

}  // namespace halyard

#pragma once

#include <halyard/memory/buffer.hpp>
#include <halyard/memory/queue.hpp>
#include <vector>

// Holds buffers that queued device work may still use, until they can be freed. Thread-safe.
namespace halyard {

void retire(Buffer buffer, std::vector<Event> unused_after);

/// Frees the retired buffers whose events have all happened.
void free_retired();

/// Waits for the devices' work, and frees the buffers that `detail::free_after_device_work` has
/// kept. False if there were none, or a stream is held.
bool free_given_back();

}  // namespace halyard

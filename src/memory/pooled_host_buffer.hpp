#pragma once

#include <cstddef>
#include <halyard/memory/buffer.hpp>

namespace halyard {

/// Host memory at addresses that recur, so that a network card's registration of it serves again.
/// `size` is not zero. Throws `out_of_memory`.
Buffer pooled_host_buffer(std::size_t size);

}  // namespace halyard

#pragma once

#include <halyard/memory/buffer.hpp>
#include <span>

#include "memory/piece_cursor.hpp"

namespace halyard::protocol {

/// `size` bytes of host memory that start with the first `count` of pieces of any kind. Throws
/// `out_of_memory` or `device_failure`.
template <class View>
Buffer copy_of_start(std::span<const View> pieces, std::size_t count, std::size_t size) {
  Buffer whole{MemoryKind::host, size};
  std::size_t offset = 0;
  PieceCursor{pieces}.advance(count, [&](View part) {
    copy(whole.subview(offset, part.size()), part);
    offset += part.size();
  });
  return whole;
}

}  // namespace halyard::protocol

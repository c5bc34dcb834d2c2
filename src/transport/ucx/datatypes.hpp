#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <halyard/memory/view.hpp>
#include <vector>

#include "memory/piece_cursor.hpp"

// With these datatypes, UCX calls us to copy to and from its own segments. So it registers none of
// the user's memory, and never holds a pointer into it.
namespace halyard::ucx {

/// For sending one `protocol::OutgoingFrame`. It gathers any number of pieces in one copy.
ucp_datatype_t frame_datatype();

/// Host memory for a payload whose parts may arrive in any order.
class Places {
 public:
  Places(std::vector<MutableView> pieces, std::size_t size)
      : pieces_{std::move(pieces)}, size_{size}, position_{pieces_} {}
  Places(const Places&) = delete;
  Places& operator=(const Places&) = delete;

  /// For receiving into one `Places`.
  static ucp_datatype_t datatype();

 private:
  ucs_status_t write(std::size_t offset, Bytes part);

  std::vector<MutableView> pieces_;
  std::size_t size_;
  PieceCursor<MutableView> position_;  // Kept between parts, so that many pieces cost linear time.
  std::size_t position_offset_ = 0;
};

}  // namespace halyard::ucx

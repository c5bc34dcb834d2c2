#include <halyard/core/error.hpp>
#include <halyard/protocol/message_info.hpp>

#include "core/text.hpp"

namespace halyard {

std::vector<ConstView> MessageInfo::split(ConstView flat) const {
  if (flat.size() < size_) {
    throw system_error{Error::buffer_too_small, concat("splitting a message of ", size_,
                                                       " bytes over a buffer of ", flat.size())};
  }
  std::vector<ConstView> pieces;
  pieces.reserve(piece_count_);
  for (const std::uint64_t size : piece_sizes()) {
    pieces.push_back(flat.subview(0, size));
    flat = flat.subview(size);
  }
  return pieces;
}

}  // namespace halyard

#pragma once

#include "memory/piece_cursor.hpp"

namespace test {

/// Gives the bytes to one of the decoders of what ranks say while they join.
void read_wire_up(halyard::Bytes bytes);

}  // namespace test

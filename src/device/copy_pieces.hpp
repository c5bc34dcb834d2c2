#pragma once

#include <halyard/core/export.hpp>
#include <halyard/memory/view.hpp>
#include <span>

// Blocking copies between lists of pieces. Many pieces on a device take one launch, and not a copy
// each. All throw what the driver reports.
namespace halyard {

/// Copies the bytes of `from` into `to`, which has room for them. Each list may mix all kinds, and
/// its host pieces must be valid.
HALYARD_API void copy_pieces(std::span<const MutableView> to, std::span<const ConstView> from);

/// Gives each piece the kind of its memory.
HALYARD_API void detect_kinds(std::span<MutableView> pieces);

}  // namespace halyard

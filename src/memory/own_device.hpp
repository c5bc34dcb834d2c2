#pragma once

#include <optional>

namespace halyard {

/// The device that is most surely this process's own, among those on which it has a context. It
/// neither opens a device nor settles what `Device{}` is.
std::optional<int> own_device_in_use();

}  // namespace halyard

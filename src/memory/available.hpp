#pragma once

#include <cstdint>
#include <string>

namespace halyard {

/// The bytes that this process may still take before the kernel kills something: the least that
/// the host and each control group around the process have left. `root` holds `proc` and `sys`.
std::uint64_t available_memory(const std::string& root = "/");

}  // namespace halyard

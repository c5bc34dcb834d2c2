#pragma once

#include <cstdint>
#include <string_view>

namespace halyard {

enum class Transport : std::uint8_t { unknown, shared_memory, tcp, rdma };

constexpr std::string_view to_string(Transport transport) {
  switch (transport) {
    case Transport::shared_memory:
      return "shared memory";
    case Transport::tcp:
      return "TCP";
    case Transport::rdma:
      return "RDMA";
    case Transport::unknown:
      break;
  }
  return "unknown";
}

/// How large pieces go from a device on one side of a connection to a device on the other.
enum class DevicePath : std::uint8_t {
  /// Through pinned host memory, in a pipeline.
  staged,
  /// By UCX's CUDA transports: CUDA IPC on one host, GPUDirect RDMA between hosts.
  direct,
  /// Only a transfer will show whether the hardware allows the direct way.
  unknown,
};

}  // namespace halyard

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

}  // namespace halyard

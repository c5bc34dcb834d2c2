#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "calls/follow.hpp"

// gRPC's side of the calls test. Payloads are ByteBuffers, so nothing is serialised or copied.
namespace bench::calls {

inline constexpr const char* kEchoMethod = "/Bench/Echo";

/// For channels and the server.
inline std::map<std::string, int> grpc_arguments(const Part& part) {
  // One client is fastest with a large window, and many with small ones. A connection also keeps
  // read buffers in step with its window, which would take over 6 GB for 1,000 large ones.
  const int window = std::max((16 << 20) / static_cast<int>(part.clients), 128 << 10);
  return {{"grpc.http2.lookahead_bytes", window},
          {"grpc.http2.bdp_probe", 0},
          {"grpc.http2.max_frame_size", (16 << 20) - 1},
          {"grpc.http2.write_buffer_size", 8 << 20},
          {"grpc.max_receive_message_length", -1},
          // Work that Halyard does not do either.
          {"grpc.minimal_stack", 1},
          {"grpc.enable_channelz", 0}};
}

std::string serve_by_grpc(const Part& part);
std::unique_ptr<Clients> connect_by_grpc(const Part& part, std::size_t count);

}  // namespace bench::calls

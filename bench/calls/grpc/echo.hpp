#pragma once

#include <array>
#include <utility>

#include "calls/follow.hpp"

// gRPC's side of the calls test. Payloads are ByteBuffers, so nothing is serialised or copied.
namespace bench::calls {

inline constexpr const char* kEchoMethod = "/Bench/Echo";

/// For channels and the server. They lift the limit of 4 MiB, and turn off work that Halyard does
/// not do either.
inline constexpr std::array<std::pair<const char*, int>, 3> kGrpcArguments{
    {{"grpc.max_receive_message_length", -1},
     {"grpc.minimal_stack", 1},
     {"grpc.enable_channelz", 0}}};

std::string serve_by_grpc(const Part& part);
std::unique_ptr<Clients> connect_by_grpc(const Part& part, std::size_t count);

}  // namespace bench::calls

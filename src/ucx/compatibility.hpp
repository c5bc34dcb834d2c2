#pragma once

#include <ucp/api/ucp.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

// Every difference between the UCX releases from 1.13 on.
namespace halyard::ucx {

/// Whether UCX's TCP leaves bridge interfaces out unless told otherwise.
inline constexpr bool kSkipsBridges = UCP_API_VERSION >= UCP_VERSION(1, 16);

/// Whether UCX works with device memory on a thread that has no current CUDA context.
inline constexpr bool kFindsDeviceContexts = UCP_API_VERSION >= UCP_VERSION(1, 19);

/// Older releases take a transport's settings only without the transport's prefix.
inline std::string configuration_key(const std::string& name) {
  constexpr bool takes_prefix = UCP_API_VERSION >= UCP_VERSION(1, 17);
  return !takes_prefix && name.starts_with("TCP_") ? name.substr(4) : name;
}

/// Some things UCX tells only by printing them.
template <class Print>
std::string printed_by(Print print) {
  char* text = nullptr;
  std::size_t size = 0;
  std::FILE* stream = ::open_memstream(&text, &size);
  if (stream == nullptr) return {};
  print(stream);
  std::fclose(stream);
  const std::unique_ptr<char, void (*)(void*)> owner{text, std::free};
  return {text, size};
}

#if UCP_API_VERSION >= UCP_VERSION(1, 14)

/// "transport/device" for each lane of an endpoint.
inline std::vector<std::string> lanes_of(ucp_ep_h endpoint) {
  std::array<ucp_transport_entry_t, 16> entries{};
  ucp_ep_attr_t attributes{};
  attributes.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
  attributes.transports = {.entries = entries.data(),
                           .num_entries = entries.size(),
                           .entry_size = sizeof(ucp_transport_entry_t)};
  std::vector<std::string> lanes;
  if (ucp_ep_query(endpoint, &attributes) != UCS_OK) return lanes;
  for (unsigned i = 0; i < attributes.transports.num_entries; ++i) {
    lanes.push_back(std::string{entries[i].transport_name} + '/' + entries[i].device_name);
  }
  return lanes;
}

#else

// There is no query, but the description has lines like "# lane[0]:  2:sysv/memory.0 md[1] ...".
inline std::vector<std::string> lanes_of(ucp_ep_h endpoint) {
  std::vector<std::string> lanes;
  std::istringstream words{
      printed_by([&](std::FILE* stream) { ucp_ep_print_info(endpoint, stream); })};
  for (std::string word; words >> word;) {
    if (!word.starts_with("lane[") || !(words >> word)) continue;
    word = word.substr(word.find(':') + 1);
    lanes.push_back(word.substr(0, word.rfind('.')));
  }
  return lanes;
}

#endif

}  // namespace halyard::ucx

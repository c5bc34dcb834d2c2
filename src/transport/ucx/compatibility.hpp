#pragma once

#include <dlfcn.h>
#include <link.h>
#include <ucp/api/ucp.h>
#include <ucs/sys/event_set.h>
#include <ucs/time/time_def.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/text.hpp"

// Every difference between the UCX releases from 1.13 on. What counts is the release that is
// loaded, which another library may have chosen.
namespace halyard::ucx {

inline bool is_at_least(unsigned major, unsigned minor) {
  std::pair<unsigned, unsigned> loaded{};
  unsigned release = 0;
  ucp_get_version(&loaded.first, &loaded.second, &release);
  return loaded >= std::pair{major, minor};
}

inline bool is_supported() { return is_at_least(1, 13); }

/// Names both releases if the loaded one is older than the headers, and is otherwise empty.
inline std::string version_mismatch() {
  if (is_at_least(UCP_API_MAJOR, UCP_API_MINOR)) return {};
  return concat("this process has loaded UCX version ", ucp_get_version_string(),
                ", which is older than the ", UCP_API_MAJOR, '.', UCP_API_MINOR,
                " that Halyard was built with");
}

/// Whether UCX's TCP leaves bridge interfaces out unless told otherwise.
inline bool skips_bridges() { return is_at_least(1, 16); }

/// Whether UCX works with device memory on a thread that has no current CUDA context.
inline bool finds_device_contexts() { return is_at_least(1, 19); }

/// Whether UCX can be told never to emulate put and get by messages, which check nothing.
inline bool can_refuse_emulation() { return is_at_least(1, 21); }

/// The ids of the active messages by which UCX emulates put and get: by rendezvous, and by copies.
inline constexpr std::array<std::uint8_t, 4> kEmulationMessages{9, 11, 17, 18};

/// Older releases take a transport's settings only without the transport's prefix.
inline std::string configuration_key(const std::string& name) {
  return !is_at_least(1, 17) && name.starts_with("TCP_") ? name.substr(4) : name;
}

/// The table through which UCX calls its event thread. UCX exports the tables, but does not install
/// their header.
struct AsyncOperations {
  std::array<void (*)(), 2> start_and_end;
  int (*is_from_async)();
  std::array<void (*)(), 6> locking;
  ucs_status_t (*add_event_fd)(void* context, int descriptor, ucs_event_set_types_t events);
  ucs_status_t (*remove_event_fd)(void* context, int descriptor);
  ucs_status_t (*modify_event_fd)(void* context, int descriptor, ucs_event_set_types_t events);
  ucs_status_t (*add_timer)(void* context, int id, ucs_time_t interval);
  ucs_status_t (*remove_timer)(void* context, int id);
};

// Weak, so that a release without them fails only in a forked child.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] extern AsyncOperations ucs_async_thread_spinlock_ops;
[[gnu::weak]] extern AsyncOperations ucs_async_thread_mutex_ops;
[[gnu::weak]] ucs_status_t ucs_async_dispatch_handlers(int* ids, std::size_t count,
                                                       ucs_event_set_types_t events);
[[gnu::weak]] double ucs_get_cpu_clocks_per_sec();
/// Also empties the table of handlers.
[[gnu::weak]] void ucs_async_global_init();
/// Empties the list of registration caches. Null before 1.16.
[[gnu::weak]] void ucs_rcache_atfork_disable();
}
#pragma GCC visibility pop

inline bool has_known_async_operations() {
  const auto has_known_size = [](const AsyncOperations* table) {
    Dl_info place{};
    void* symbol = nullptr;
    return ::dladdr1(table, &place, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr &&
           static_cast<const Elf64_Sym*>(symbol)->st_size == sizeof(AsyncOperations);
  };
  return has_known_size(&ucs_async_thread_spinlock_ops) &&
         has_known_size(&ucs_async_thread_mutex_ops) && ucs_async_dispatch_handlers != nullptr &&
         ucs_async_global_init != nullptr && ucs_get_cpu_clocks_per_sec != nullptr;
}

/// Returns what `print` writes to a stream. UCX gives some facts only by printing them.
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

/// A transport on a device, and the index of its memory domain.
struct ContextResource {
  std::string lane;  // "transport/device"
  unsigned domain = 0;
};

// There is no query, but the description has lines like "# resource 1 : md 1 ... tcp/eth0".
inline std::vector<ContextResource> resources_of(ucp_context_h context) {
  std::vector<ContextResource> resources;
  std::istringstream lines =
      text_reader(printed_by([&](std::FILE* stream) { ucp_context_print_info(context, stream); }));
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" resource ") == std::string::npos) continue;
    ContextResource& resource = resources.emplace_back();
    resource.lane = line.substr(line.rfind(' ') + 1);
    text_reader(line.substr(line.find(" md ") + 4)) >> resource.domain;
  }
  return resources;
}

/// A bit for each memory domain that has taken a registration. A packed key starts with those.
inline std::uint64_t domains_of(ucp_context_h context, ucp_mem_h registration) {
  void* key = nullptr;
  std::size_t size = 0;
  std::uint64_t domains = 0;
  if (ucp_rkey_pack(context, registration, &key, &size) != UCS_OK) return 0;
  std::memcpy(&domains, key, std::min(size, sizeof domains));
  ucp_rkey_buffer_release(key);
  return domains;
}

// The description has lines like "# lane[0]:  2:sysv/memory.0 md[1] ...".
inline std::vector<std::string> printed_lanes_of(ucp_ep_h endpoint) {
  std::vector<std::string> lanes;
  std::istringstream words =
      text_reader(printed_by([&](std::FILE* stream) { ucp_ep_print_info(endpoint, stream); }));
  for (std::string word; words >> word;) {
    if (!word.starts_with("lane[") || !(words >> word)) continue;
    word = word.substr(word.find(':') + 1);
    lanes.push_back(word.substr(0, word.rfind('.')));
  }
  return lanes;
}

/// "transport/device" for each lane of an endpoint.
inline std::vector<std::string> lanes_of(ucp_ep_h endpoint) {
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
  if (!is_at_least(1, 14)) return printed_lanes_of(endpoint);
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
#else
  return printed_lanes_of(endpoint);
#endif
}

}  // namespace halyard::ucx

#pragma once

#include <cstdint>
#include <halyard/memory/view.hpp>
#include <map>
#include <memory>
#include <mutex>

#include "protocol/link.hpp"

struct ucp_context;
struct ucp_mem;

namespace halyard::ucx {

/// Memory that is registered with UCX. It must not outlive the context.
using Registration = std::shared_ptr<ucp_mem>;

/// Null if UCX cannot register the memory, as when it is read-only or `ulimit -l` is used up. UCX's
/// cache makes this quick for memory that was registered before.
Registration register_host_memory(ucp_context* context, ConstView memory);

/// A context's registrations of device memory, each of a whole allocation or of whole mappings. The
/// driver's id for an allocation shows when an address has been freed and given out again.
/// Thread-safe.
class Registrations {
 public:
  /// `cards` has a bit for the memory domain of each RDMA card. If there are any, one must take a
  /// registration: without GPUDirect, UCX would make a blocking copy for each 8 KiB.
  Registrations(ucp_context* context, std::uint64_t cards) : context_{context}, cards_{cards} {}

  /// Null if UCX cannot move the memory itself. A source must be one that a peer can map.
  Registration find(ConstView on_device, protocol::Link::Use use);

  /// A registration of just this memory, of any kind, for peers' put and get. Throws, with the
  /// reason, unless a card has taken it and checks all that was asked for.
  Registration expose(ConstView memory, bool is_read_only);

 private:
  struct Entry {
    std::uint64_t allocation = 0;
    std::uint64_t last_use = 0;
    Registration handle;
    bool was_source = false;
    bool follows_a_source = false;
  };

  void make_room();
  /// True if some of the allocation's addresses have been a source before.
  bool note_source(ConstView allocation);

  ucp_context* context_;
  std::uint64_t cards_;
  std::mutex mutex_;
  std::map<std::pair<const void*, std::size_t>, Entry> by_start_;
  std::uint64_t uses_ = 0;
  /// The ends of all ranges that have been sources, by their starts. No two touch.
  std::map<const std::byte*, const std::byte*> sources_;
};

}  // namespace halyard::ucx

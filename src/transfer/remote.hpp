#pragma once

#include <halyard/transfer/remote_region.hpp>
#include <memory>
#include <optional>
#include <string>

#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "transfer/grant_mapping.hpp"
#include "transfer/mapping.hpp"
#include "transfer/write_order.hpp"

namespace halyard::transfer {

/// The state of a `RemoteRegion`. Only its key and its order of writes change, so any thread may
/// read the rest.
struct Remote final : messaging::Handle {
  /// Chooses the path. `no_rdma` says why `its_key` is of no use, or is empty. Throws
  /// `path_unavailable`.
  Remote(messaging::Connection& its_connection, const Description& described, RdmaKey its_key,
         const std::string& no_rdma, std::optional<TransferPath> wanted);

  static Remote& of(detail::Object& target) { return static_cast<Remote&>(target); }

  /// Throws `read_only`.
  void require_writable() const;
  /// Copies through the mapping, and adds the bytes to the connection's counters.
  void copy_some(Batch& batch, bool writes, std::size_t most) const {
    connection.count_mapped(mapping ? mapping->copy_some(batch, writes, most)
                                    : grant_mapping->copy_some(batch, writes, most),
                            writes);
  }
  [[nodiscard]] bool is_mapped() const { return path == TransferPath::mapped; }

  messaging::Connection& connection;
  Endpoint endpoint;
  Description region;
  TransferPath path = TransferPath::messages;
  /// Why the path is not a faster one.
  std::string obstacle;
  /// True if the program asked for `TransferPath::messages`.
  bool copies_only = false;
  /// The path `mapped` has one of these two. Atomics need the first, and otherwise go as messages.
  std::unique_ptr<const Mapping> mapping;
  std::unique_ptr<const GrantMapping> grant_mapping;
  /// For the path `rdma`. It needs the worker lock.
  RdmaKey key;
  WriteOrder write_order{connection.engine().loop()};
};

}  // namespace halyard::transfer

#pragma once

#include <halyard/transfer/remote_region.hpp>
#include <memory>
#include <optional>
#include <string>

#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "transfer/mapping.hpp"

namespace halyard::transfer {

/// What is behind a `RemoteRegion`. It never changes, so any thread may read it.
struct Remote final : messaging::Handle {
  /// Chooses the path. Throws `path_unavailable`.
  Remote(messaging::Connection& joined, const Description& described,
         std::optional<TransferPath> wanted);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote() = default;

  static Remote& of(detail::Object& target) { return static_cast<Remote&>(target); }

  /// Throws `read_only`.
  void require_writable() const;
  /// Through the mapping, and counted by the connection.
  void copy_some(Batch& batch, bool writes, std::size_t most) const {
    connection.count_mapped(mapping->copy_some(batch, writes, most), writes);
  }

  messaging::Connection& connection;
  Endpoint endpoint;
  Description region;
  TransferPath path = TransferPath::messages;
  /// Why the path is not a faster one.
  std::string obstacle;
  /// The program asked for messages.
  bool copies_only = false;
  /// Null on any other path.
  std::unique_ptr<const Mapping> mapping;
};

// The operations, inside the gate.
void begin(detail::OpenRequest& request, detail::CompletionOf<RemoteRegion>& completion);
void begin(detail::TransferRequest& request, detail::Completion& completion);
void begin(detail::AtomicRequest& request, detail::CompletionOf<std::uint64_t>& completion);

// For blocking calls on a mapping, which need no gate and so run on several threads at once.
// Both throw. The first leaves the request no block.
void copy_through_mapping(detail::TransferRequest& request);
std::uint64_t apply_through_mapping(const detail::AtomicRequest& request);

}  // namespace halyard::transfer

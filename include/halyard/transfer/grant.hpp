#pragma once

#include <halyard/transfer/detail/descriptors.hpp>
#include <memory>

namespace halyard {

/// Lets one endpoint's peer use some extents of a region, until the owner takes them back. It comes
/// from `Region::grant`, and belongs to that endpoint's worker. The peer opens it as a region of
/// its own, which consists of the extents in their order, with no gaps.
///
/// The end of the connection, and the region's deregistration, also begin a revocation.
///
/// Copies are handles to the same grant. Destroying the last one revokes the grant, and blocks
/// until that has succeeded, which is at once unless the peer is in the middle of an access.
class HALYARD_API Grant {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Grant() = default;

  /// For the peer's `open_region`. On any other connection it names nothing.
  [[nodiscard]] RegionHandle handle() const;

  /// Takes the extents back. The peer's accesses fail with `no_such_region` from now on, and a
  /// write that is under way may have landed in part.
  /// - Completes with `(error_code)` when the peer can no longer change the extents, even if it was
  ///   stopped in mid-write and resumes later. They can then be used, or granted, again.
  /// - Cancellation: `terminal` and `partial`. Only the wait ends: the revocation goes on, and the
  ///   call can be repeated.
  /// - Errors: `timed_out` if a peer that is not stopped stays in one write through a mapping for
  ///   `Settings::peer_timeout`.
  HALYARD_OPERATION(async_revoke, void, revoke, (), detail::RevokeDescriptor{state_.get(), options})

  [[nodiscard]] executor_type get_executor() const;
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::HandleAccess;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard

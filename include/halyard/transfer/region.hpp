#pragma once

#include <halyard/messaging/worker.hpp>
#include <halyard/transfer/detail/descriptors.hpp>
#include <halyard/transfer/grant.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halyard {

/// Memory of any kind that a worker's peers may read or write, with no receive on this side. The
/// worker must be polled to serve them, except for accesses through a mapping, and writes and reads
/// on the path `rdma`; see `ProgressThread`.
///
/// Copies are handles to the same region. Destroying the last one deregisters the region. If the
/// memory was registered and not allocated, that blocks until no peer is using it.
class HALYARD_API Region {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Region() = default;

  /// Lets peers read and write `memory`, which must stay valid until the region is deregistered.
  static Region register_writable(Worker& worker, MutableView memory);
  /// Lets peers read `memory`, which must stay valid until the region is deregistered.
  static Region register_read_only(Worker& worker, ConstView memory);

  /// Allocates a region whose memory lasts as long as the handles. `shared` memory starts as zeros,
  /// and other kinds are uninitialised. Throws as `Buffer` does.
  static Region allocate(Worker& worker, std::size_t size, const RegionOptions& options = {});

  /// The region's memory. A read-only region restricts only peers: the owner may write to it,
  /// unless it registered constant memory.
  [[nodiscard]] MutableView view() const;
  [[nodiscard]] RegionHandle handle() const;

  /// Lets the peers of another worker use the region too, by the same handle and names, and on the
  /// same paths. Each worker serves it until that worker ends or the region is deregistered. Throws
  /// `name_taken` if that worker has one of the names, `worker_closed`, or `no_such_region` after
  /// `deregister`.
  void serve_on(Worker& worker);

  /// Lets the peer of this endpoint use `extents`, which need no alignment. The region need not be
  /// published, and the grant does not reveal its handle. If the connection has ended, the grant is
  /// revoked from the start. Throws `out_of_bounds`, `bad_argument` if the endpoint's worker does
  /// not serve the region, `worker_closed`, or `no_such_region` after `deregister`.
  [[nodiscard]] Grant grant(const Endpoint& peer, std::span<const Extent> extents,
                            const GrantOptions& options = {});

  /// Lets any peer open the region by `name` until it is deregistered. Throws `name_taken`,
  /// `bad_argument` unless the name has 1 to 1,024 bytes, or `no_such_region` after `deregister`.
  void publish(std::string_view name);

  /// The same, but only for the peers with one of these values of `Endpoint::peer_identity`. To the
  /// others the name does not exist, and neither does the region unless another name shows it to
  /// them. Publishing a name again replaces its identities, but takes back no mapping that a
  /// process of this very user already has.
  void publish(std::string_view name, const std::vector<std::string>& identities);

  /// Refuses new accesses at once, on all its workers and through all its grants, and waits for
  /// those under way.
  /// - Completes with `(error_code)` when no peer uses the memory any more. It does not wait for a
  ///   read through a mapping, which fails with `no_such_region`.
  /// - Lifetimes: registered memory must stay valid until this succeeds, or the last handle has
  ///   been destroyed.
  /// - Cancellation: `terminal` and `partial`. Only the wait ends: the region stays closed to new
  ///   accesses, a peer may still be using it, and the call can be repeated.
  /// - Errors: if a peer stalls in a write to a mapped region whose pages may be pinned,
  ///   `timed_out` after `Settings::peer_timeout`, or `worker_closed` when the worker is destroyed.
  ///   `worker_closed` also if the first worker has ended, and another does not answer.
  HALYARD_OPERATION(async_deregister, void, deregister, (),
                    detail::DeregisterDescriptor{state_.get(), options})

  [[nodiscard]] executor_type get_executor() const;
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::HandleAccess;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard

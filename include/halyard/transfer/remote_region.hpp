#pragma once

#include <halyard/transfer/detail/descriptors.hpp>
#include <memory>
#include <span>
#include <string_view>

namespace halyard {

/// A peer's region, or a `Grant` of parts of one. Copies are handles to the same region, and keep
/// its endpoint alive. Any thread may use it.
///
/// **Rules for transfers**: writes, reads and atomics
/// - Order: a transfer completes when all its data has landed and its `notify`, if any, has been
///   sent. Transfers that are pending together, and the blocks of a batch, land in any order.
/// - Lifetimes: the local memory, and that of `notify`, must stay valid until completion, and
///   unchanged if it is being sent. A list of blocks is copied. A transfer that has started holds a
///   handle of its own.
/// - Cancellation: `terminal` and `partial`. Any part of a write, or an atomic, may have taken
///   effect or may still do so, and a read may have filled any part of its memory. Data that is
///   moving can delay the completion until it arrives or stands still for `Settings::cancel_grace`.
/// - Errors: `out_of_bounds`, `read_only`, or `bad_argument` for invalid local memory, with the
///   region unchanged; `no_such_region` once the region is deregistered or the grant revoked;
///   `peer_lost` if its owner has died; `outcome_unknown` if the owner closes before it has
///   answered a write or an atomic; the connection errors of `Endpoint`, which on the `mapped` path
///   only `notify` can meet.
class HALYARD_API RemoteRegion {
  using Descriptor = detail::TransferDescriptor;

 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  RemoteRegion() = default;

  /// Copies `data` into the region at the byte `offset`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for transfers in `RemoteRegion`.
  HALYARD_OPERATION_WITH(TransferOptions, async_write, void, write,
                         (std::uint64_t offset, ConstView data),
                         Descriptor::of_one(state_.get(), WriteBlock{offset, data}, options))

  /// Fills `data` from the region at the byte `offset`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for transfers in `RemoteRegion`.
  HALYARD_OPERATION_WITH(TransferOptions, async_read, void, read,
                         (std::uint64_t offset, MutableView data),
                         Descriptor::of_one(state_.get(), ReadBlock{offset, data}, options))

  /// Writes any number of blocks. All are checked before any is written.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for transfers in `RemoteRegion`.
  HALYARD_OPERATION_WITH(TransferOptions, async_write_batch, void, write_batch,
                         (std::span<const WriteBlock> blocks),
                         Descriptor::of(state_.get(), blocks, options))

  /// Reads any number of blocks. All are checked before any is read.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for transfers in `RemoteRegion`.
  HALYARD_OPERATION_WITH(TransferOptions, async_read_batch, void, read_batch,
                         (std::span<const ReadBlock> blocks),
                         Descriptor::of(state_.get(), blocks, options))

  /// Adds `value` to the 64-bit word at the byte `offset`. It is atomic with respect to all peers'
  /// atomics, on any path, and to the owner's `std::atomic_ref`.
  /// - Completes with `(error_code, std::uint64_t)`: the word's earlier value.
  /// - Errors: `bad_argument` if the word is not aligned to 8 bytes, or lies in two extents of a
  ///   grant; `wrong_memory_kind` if the region is `device` or `managed` memory.
  /// - Lifetimes, cancellation and other errors: the rules for transfers in `RemoteRegion`.
  HALYARD_OPERATION(async_fetch_add, std::uint64_t, fetch_add,
                    (std::uint64_t offset, std::uint64_t value),
                    detail::AtomicDescriptor{state_.get(), offset, value, std::nullopt, options})

  /// Sets the 64-bit word at the byte `offset` to `desired` if it equals `expected`, as atomically
  /// as `async_fetch_add`.
  /// - Completes with `(error_code, std::uint64_t)`: the word's earlier value.
  /// - Lifetimes, cancellation and errors: as for `async_fetch_add`.
  HALYARD_OPERATION(async_compare_swap, std::uint64_t, compare_swap,
                    (std::uint64_t offset, std::uint64_t expected, std::uint64_t desired),
                    detail::AtomicDescriptor{state_.get(), offset, desired, expected, options})

  /// Waits until the writes and atomics that were started before it, on any copy of this handle,
  /// have landed. Then it sends `options.notify`, if there is one.
  /// - Completes with `(error_code)`.
  /// - Lifetimes: the memory of `notify` must stay valid and unchanged until completion.
  /// - Cancellation: `terminal` and `partial`. The writes go on, and the notification may have been
  ///   sent if they had all landed.
  /// - Errors: that of a write or an atomic that it waited for, or of an asynchronous one that
  ///   failed earlier and that no flush has reported. There is then no notification. Also
  ///   `bad_argument` for invalid memory in `notify`, and the connection errors of `Endpoint`.
  HALYARD_OPERATION_WITH(TransferOptions, async_flush, void, flush, (),
                         detail::RegionFlushDescriptor{state_.get(), options})

  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] MemoryKind kind() const;
  [[nodiscard]] bool is_read_only() const;
  [[nodiscard]] TransferPath path() const;
  /// One line of diagnostics: the region, its path, and why it has no faster path.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] Endpoint endpoint() const;
  [[nodiscard]] executor_type get_executor() const;
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::HandleAccess;

  std::shared_ptr<detail::Object> state_;
};

/// Opens the region or the grant that `handle` names, of the worker at the other end of `owner`.
/// That worker must be polled to answer.
/// - Completes with `(error_code, RemoteRegion)`.
/// - Lifetimes: `handle` is copied. Once started, the operation keeps the endpoint alive.
/// - Cancellation: all types. Nothing is left open.
/// - Errors: `no_such_region`; `path_unavailable` if the region cannot have `options.path`;
///   `bad_argument` if `handle` is not from `Region::handle` or `Grant::handle`; `version_mismatch`
///   if it is from an incompatible Halyard; the connection errors of `Endpoint`.
HALYARD_OPERATION_WITH(OpenRegionOptions, async_open_region, RemoteRegion, open_region,
                       (const Endpoint& owner, const RegionHandle& handle),
                       detail::OpenDescriptor{detail::OpenDescriptor::target_of(owner), handle,
                                              options})

/// Opens the region that the worker at the other end of `owner` has published as `name`. That
/// worker must be polled to answer.
/// - Completes with `(error_code, RemoteRegion)`.
/// - Lifetimes: `name` is copied. Once started, the operation keeps the endpoint alive.
/// - Cancellation: all types. Nothing is left open.
/// - Errors: `no_such_region`, also if the name is not published yet; `path_unavailable` if the
///   region cannot have `options.path`; the connection errors of `Endpoint`.
HALYARD_OPERATION_WITH(OpenRegionOptions, async_open_region, RemoteRegion, open_region,
                       (const Endpoint& owner, std::string_view name),
                       detail::OpenDescriptor{detail::OpenDescriptor::target_of(owner),
                                              std::string{name}, options})

}  // namespace halyard

#pragma once

#include <cstdint>
#include <halyard/collective/communicator.hpp>
#include <halyard/collective/detail/window_descriptors.hpp>
#include <memory>

namespace halyard {

/// Memory with a part on each rank of a communicator, on any hosts, which every rank may access
/// with no call by the part's owner. The owner's worker must be polled unless `is_direct` holds;
/// see `ProgressThread`.
///
/// Copies are handles to the same window, and keep its communicator alive. Destroying the last one
/// aborts this rank's pending operations, and closes its part to the others. So pass a `barrier`
/// first.
///
/// **Rules for accesses**
/// - Order: an access completes when it has taken effect. Writes and reads that are pending
///   together take effect in any order. One rank's accumulates and swaps on a part take effect in
///   the order of their start, and each element changes atomically with respect to all ranks'.
/// - Lifetimes: the buffers must stay valid until completion, and an input unchanged.
/// - Cancellation: `terminal` and `partial`. Any part of the access may have taken effect, or may
///   still do so.
/// - Errors: with nothing started, `bad_argument`, `out_of_bounds`, or `wrong_memory_kind` unless
///   the buffers are host memory; `peer_closed` if the owner has closed its part or left;
///   `peer_lost` if it has died; `revoked`.
class HALYARD_API DistributedWindow {
  using Access = detail::WindowAccessDescriptor;
  using Verb = detail::WindowVerb;

 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  DistributedWindow() = default;

  /// This rank's part.
  [[nodiscard]] MutableView local() const;
  /// The bytes in the part of `rank`. Throws `bad_argument` if there is no such rank.
  [[nodiscard]] std::uint64_t size_of(int rank) const;
  /// Whether this rank reaches the part of `rank` by itself, so that its owner need not poll.
  /// Throws as `size_of` does.
  [[nodiscard]] bool is_direct(int rank) const;

  /// Copies `data` into the part of `rank`, at the byte `offset`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `DistributedWindow`.
  HALYARD_OPERATION(async_write, void, write, (int rank, std::uint64_t offset, ConstView data),
                    Access{state_.get(), rank, offset, {Verb::write}, data, {}, options})

  /// Fills `data` from the part of `rank`, at the byte `offset`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `DistributedWindow`.
  HALYARD_OPERATION(async_read, void, read, (int rank, std::uint64_t offset, MutableView data),
                    Access{state_.get(), rank, offset, {Verb::read, true}, {}, data, options})

  /// Combines each element at the byte `offset` with that of `operand`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `DistributedWindow`.
  HALYARD_OPERATION(async_accumulate, void, accumulate,
                    (int rank, std::uint64_t offset, ConstElements operand, Operator op),
                    Access{state_.get(),
                           rank,
                           offset,
                           {Verb::combine, false, op, 0, operand.element_type()},
                           operand.view(),
                           {},
                           options})

  /// Like `async_accumulate`, and gives the elements' `earlier` values. That buffer must not
  /// overlap `operand`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `DistributedWindow`.
  HALYARD_OPERATION(async_fetch_accumulate, void, fetch_accumulate,
                    (int rank, std::uint64_t offset, ConstElements operand, Operator op,
                     MutableElements earlier),
                    Access{state_.get(),
                           rank,
                           offset,
                           {Verb::combine, true, op, 0, operand.element_type()},
                           operand.view(),
                           earlier.view(),
                           options})

  /// Sets one element of up to 255 bytes to `desired` if it has the bytes of `expected`, and gives
  /// its `earlier` value.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `DistributedWindow`.
  HALYARD_OPERATION(async_compare_swap, void, compare_swap,
                    (int rank, std::uint64_t offset, ConstElements expected, ConstElements desired,
                     MutableElements earlier),
                    Access{state_.get(),
                           rank,
                           offset,
                           {Verb::compare_swap, true, {}, 0, desired.element_type()},
                           desired.view(),
                           earlier.view(),
                           options,
                           expected.view()})

  /// Locks the part of `rank` against other ranks' locks. Accesses need no lock. Waiters are served
  /// in no set order.
  /// - Completes with `(error_code)`.
  /// - Cancellation: all types. The wait ends, and holds no lock.
  /// - Errors: `bad_argument` if this rank holds or awaits that lock already; `peer_lost` if the
  ///   owner or a rank that may hold the lock has died; `peer_closed` if the owner or a holder has
  ///   closed its window or left; `revoked`.
  HALYARD_OPERATION(async_lock, void, lock, (int rank, LockMode mode),
                    detail::PartLockDescriptor{state_.get(), rank, mode, options})

  /// Gives back the lock on `rank`, and waits for nothing. The accesses that it is to cover must
  /// have completed. Throws `bad_argument` unless this rank holds that lock.
  void unlock(int rank);

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::HandleAccess;

  std::shared_ptr<detail::Object> state_;
};

/// Makes a window of new memory, as a collective of `ranks`. Each gives the `size` of its own part,
/// which starts as zeros and is aligned to a page. The ranks of a host map each other's parts.
/// - Completes with `(error_code, DistributedWindow)`.
/// - Errors: `out_of_memory` if a host has no room, which leaves `ranks` usable.
/// - Lifetimes, cancellation and other errors: the rules for collectives in `Communicator`.
HALYARD_OPERATION(async_allocate_window, DistributedWindow, allocate_window,
                  (const Communicator& ranks, std::size_t size),
                  detail::MakeWindowDescriptor{detail::MakeWindowDescriptor::target_of(ranks),
                                               detail::WindowMemory::allocated,
                                               size,
                                               {},
                                               options})

/// Makes a window of the ranks' own host memory, as a collective of `ranks`.
/// - Completes with `(error_code, DistributedWindow)`.
/// - Lifetimes: `memory` must stay valid until the window's last handle has been destroyed.
/// - Cancellation and errors: the rules for collectives in `Communicator`.
HALYARD_OPERATION(async_expose_window, DistributedWindow, expose_window,
                  (const Communicator& ranks, MutableView memory),
                  detail::MakeWindowDescriptor{detail::MakeWindowDescriptor::target_of(ranks),
                                               detail::WindowMemory::exposed, memory.size(), memory,
                                               options})

}  // namespace halyard

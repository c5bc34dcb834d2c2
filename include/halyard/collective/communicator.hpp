#pragma once

#include <concepts>
#include <halyard/collective/detail/descriptors.hpp>
#include <halyard/messaging/worker.hpp>
#include <memory>
#include <utility>
#include <vector>

namespace halyard {

template <class T>
class SharedWindow;

/// A group of a job's ranks. Copies are handles to the same communicator, and each `SharedWindow`
/// of it also holds one. When the last handle is destroyed, pending operations are aborted. A
/// process leaves the job when its last communicator is destroyed.
///
/// **Rules for all its operations**
/// - Lifetimes: some handle must live until the operation completes. So must the buffers, and an
///   input must stay unchanged. `Parts`, `Routes` and a `Reduction` are copied.
/// - Errors: `bad_argument` for an invalid rank, tag or buffer, with nothing started; `peer_closed`
///   if a rank that it needs has left; `peer_lost` if one has died, or if the others have given up
///   on this rank; `revoked` after a `revoke`, except for `agree` and `shrink`.
///
/// **Rules for collectives**, which include `dup` and the splits
/// - Order: all ranks must start a communicator's collectives in the same order, and they run and
///   complete in that order.
/// - Buffers: to work in place, pass the same memory as input and output, or this rank's part of
///   the larger buffer as the smaller one. An argument that only the root uses may be `{}`
///   elsewhere.
/// - Cancellation: `terminal` and `partial`. It fails the communicator: this rank's pending
///   collectives end with `operation_aborted`, and later ones and those of other ranks with
///   `collective_cancelled`. A timeout does the same with `timed_out` on all ranks.
/// - Errors: `bad_argument` also for sizes, types, overlaps or an operator that do not fit, and the
///   call then does not count in the order; `collective_mismatch` if the ranks' calls differ;
///   `collective_cancelled` also if a rank's reduction throws; `out_of_memory` or `device_failure`
///   from any rank.
/// - After any error but a refused argument: outputs are undefined, and all later collectives of
///   this communicator fail; see `failure`. Tagged messages and other
///   communicators still work. A rank that had done its part may succeed while the others fail.
class HALYARD_API Communicator {
  using Collective = detail::Collective;
  using Descriptor = detail::CollectiveDescriptor;

 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Communicator() = default;

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// This rank's number among the communicator's ranks that can share memory with it.
  [[nodiscard]] int local_rank() const;
  /// The number of ranks that can share memory with this one, including itself.
  [[nodiscard]] int local_size() const;

  /// Why this communicator's collectives fail. It holds no error while they work.
  [[nodiscard]] Failure failure() const;

  /// Makes a communicator of the same ranks, with its own tags and its own order of collectives.
  /// - Completes with `(error_code, Communicator)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_dup, Communicator, dup, (),
                    detail::SplitDescriptor{target(), Collective::dup, 0, 0, options})

  /// Makes a communicator of the ranks that give the same `color`, ordered by `key` and then by
  /// rank. A negative color other than `no_color` is a `bad_argument`.
  /// - Completes with `(error_code, Communicator)`, which is an empty handle for `no_color`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_split, Communicator, split, (int color, int key),
                    detail::SplitDescriptor{target(), Collective::split, color, key, options})

  /// Makes a communicator of the ranks that can share memory with this one.
  /// - Completes with `(error_code, Communicator)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_split_shared, Communicator, split_shared, (),
                    detail::SplitDescriptor{target(), Collective::split_shared, 0, 0, options})

  /// Makes a communicator of the ranks that give the same physical GPU, whatever id it has in each
  /// process.
  /// - Completes with `(error_code, Communicator)`, which is an empty handle if no device is given.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_split_by_device, Communicator, split_by_device,
                    (std::optional<Device> device),
                    detail::SplitDescriptor{target(), Collective::split_by_device, 0, 0, options,
                                            device})

  /// Gets an endpoint on the job's own connection to `rank`, for active messages. The connection
  /// lasts as long as the job: `close` flushes and ends the endpoint's receives and calls, and
  /// `abort` only cancels what is pending on it.
  /// - Completes with `(error_code, Endpoint)`.
  /// - Cancellation: all types. Only the wait ends.
  /// - Lifetimes and errors: the rules in `Communicator`.
  HALYARD_OPERATION(async_connect, Endpoint, connect, (int rank),
                    detail::RankEndpointDescriptor{target(), rank, options})

  // Surviving the failure of ranks.

  /// The ranks that this one knows to have died, or that an agreement has done without, in the
  /// order in which it learnt of them.
  [[nodiscard]] std::vector<int> failed_ranks() const;

  /// Lets receives from `any_source` wait again, although the first `most` of `failed_ranks` have
  /// failed. Returns how many are acknowledged now.
  std::size_t acknowledge_failures(std::size_t most = SIZE_MAX);

  /// Whether this rank has heard of a `revoke`.
  [[nodiscard]] bool is_revoked() const;

  /// Makes all pending and later operations of this communicator fail with `revoked`, on all ranks,
  /// except for `agree` and `shrink`. Any rank may call it alone, and several may at once.
  /// - Completes with `(error_code)` at once. The others hear of it as they poll.
  /// - Cancellation: none.
  /// - Lifetimes: the rules in `Communicator`.
  HALYARD_OPERATION(async_revoke, void, revoke, (),
                    detail::RevokeCommunicatorDescriptor{target(), options})

  /// Gives all surviving ranks the bitwise AND of their values, and the ranks that took no part,
  /// whichever die meanwhile. All ranks must start their agreements and shrinks in the same order,
  /// which is apart from that of the collectives.
  /// - Completes with `(error_code, Agreed)`.
  /// - Cancellation: `terminal` and `partial`. Only the wait ends, and the value still counts.
  /// - Errors: `peer_lost` only if the others have given up on this rank; `collective_mismatch` if
  ///   another rank calls `shrink` instead.
  /// - Lifetimes: the rules in `Communicator`.
  HALYARD_OPERATION(async_agree, Agreed, agree, (std::uint64_t value),
                    detail::AgreeDescriptor{target(), value, options})

  /// Makes a communicator of the surviving ranks, in their present order. All get the same one,
  /// whichever die meanwhile.
  /// - Completes with `(error_code, Communicator)`.
  /// - Cancellation: `terminal` and `partial`. Only the wait ends, and this rank then drops the new
  ///   communicator.
  /// - Lifetimes and errors: as for `async_agree`.
  HALYARD_OPERATION(async_shrink, Communicator, shrink, (),
                    detail::ShrinkDescriptor{target(), options})

  /// Makes a communicator of this one's ranks, in their order, and then `count` new processes that
  /// `join` with a ticket. It is a collective, and the result belongs to a new job. It succeeds on
  /// all ranks and newcomers or on none. Without a timeout, `Settings::join_timeout` applies.
  /// - Completes with `(error_code, Communicator)`.
  /// - Cancellation: `terminal` and `partial`. The others fail, or find that this rank has left the
  ///   new communicator. They must still start the grow. A timeout fails this communicator only
  ///   if some rank has yet to start it, and may end it up to 1.5 s late.
  /// - Errors: `peer_lost` also if a newcomer goes after it was given its rank; `launcher_failure`
  ///   if rank 0 has no invitation and `halyard-run` has too few replacements.
  /// - Lifetimes and other errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION_WITH(GrowOptions, async_grow, Communicator, grow, (int count),
                         detail::GrowDescriptor{target(), count, options})

  // Tagged messages.

  /// Sends a tagged message. A tag is any `int` from 0 on. A send to `null_rank` does nothing.
  /// - Completes with `(error_code)` when `data` can be reused, which may be only after the
  ///   matching receive has started.
  /// - Cancellation: all types. The effect is that of `Endpoint::async_send_data`.
  /// - Lifetimes and errors: the rules in `Communicator`.
  HALYARD_OPERATION(async_send, void, send, (ConstElements data, int destination, int tag),
                    detail::TaggedSendDescriptor{target(), data.view(), destination, tag, options})

  /// Receives the oldest message that matches `source` and `tag`, which may be `any_source` and
  /// `any_tag`. A message whose payload had arrived can be received after its sender has left or
  /// died. A receive from `null_rank` does nothing.
  /// - Completes with `(error_code, Status)`.
  /// - Cancellation: all types. It consumes no message, as in `Endpoint::async_receive_data`.
  /// - Errors: `buffer_too_small`, after which the status describes the message and it can still be
  ///   received; `withdrawn` if the sender cancels after part of the payload was written; with
  ///   `any_source`, `peer_closed` once all other ranks have left, and `peer_lost` while a failure
  ///   is not acknowledged.
  /// - Lifetimes and other errors: the rules in `Communicator`.
  HALYARD_OPERATION(async_receive, Status, receive, (MutableElements data, int source, int tag),
                    detail::TaggedReceiveDescriptor{target(), data.view(), source, tag, options})

  /// Waits for the message that `async_receive` would take, and describes it without taking it. For
  /// `null_rank` it does not wait.
  /// - Completes with `(error_code, Status)`.
  /// - Cancellation: all types. Only the wait ends.
  /// - Errors: with `any_source`, `peer_closed` once all other ranks have left, and `peer_lost`
  /// while a failure is not acknowledged.
  /// - Lifetimes and other errors: the rules in `Communicator`.
  HALYARD_OPERATION(async_probe, Status, probe, (int source, int tag),
                    detail::TaggedReceiveDescriptor{target(), {}, source, tag, options, true})

  /// Runs a send and a receive at once, so that a ring of them cannot deadlock. The buffers may
  /// overlap, and either rank may be `null_rank`. If either half fails, the other is cancelled.
  /// - Completes with `(error_code, Status)` when both halves have ended. The status is the
  ///   receive's.
  /// - Lifetimes: the rules in `Communicator`.
  /// - Cancellation: `terminal` and `partial`. Both halves are cancelled, but one that has
  ///   succeeded is not undone.
  /// - Errors: the first error of either half; see `async_send` and `async_receive`.
  HALYARD_OPERATION(async_sendrecv, Status, sendrecv,
                    (ConstElements input, int destination, int send_tag, MutableElements output,
                     int source, int receive_tag),
                    detail::SendReceiveDescriptor{target(), input.view(), destination, send_tag,
                                                  output.view(), source, receive_tag, options})

  // Collectives that move data.

  /// Waits until all ranks have started this barrier.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_barrier, void, barrier, (),
                    Descriptor{.target = target(), .what = Collective::barrier, .options = options})

  /// Copies the root's `data` into every other rank's `data`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_broadcast, void, broadcast, (MutableElements data, int root),
                    plain(Collective::broadcast, data, data, root, options))

  /// Collects every rank's `input` in the root's `output`, in the order of the ranks.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_gather, void, gather,
                    (ConstElements input, MutableElements output, int root),
                    plain(Collective::gather, input, output, root, options))

  /// Like `async_gather`, but rank `i`'s input goes to part `i` of `output_parts`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_gatherv, void, gatherv,
                    (ConstElements input, MutableElements output, Parts output_parts, int root),
                    uneven(Collective::gatherv, input, {}, output, std::move(output_parts), root,
                           options))

  /// Divides the root's `input` into equal parts, and copies part `i` into rank `i`'s `output`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_scatter, void, scatter,
                    (ConstElements input, MutableElements output, int root),
                    plain(Collective::scatter, input, output, root, options))

  /// Like `async_scatter`, but rank `i` gets part `i` of `input_parts`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_scatterv, void, scatterv,
                    (ConstElements input, Parts input_parts, MutableElements output, int root),
                    uneven(Collective::scatterv, input, std::move(input_parts), output, {}, root,
                           options))

  /// Collects every rank's `input` in every rank's `output`, in the order of the ranks.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_allgather, void, allgather, (ConstElements input, MutableElements output),
                    plain(Collective::allgather, input, output, 0, options))

  /// Like `async_allgather`, but rank `i`'s input goes to part `i` of `output_parts`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_allgatherv, void, allgatherv,
                    (ConstElements input, MutableElements output, Parts output_parts),
                    uneven(Collective::allgatherv, input, {}, output, std::move(output_parts), 0,
                           options))

  /// Exchanges equal parts: part `j` of rank `i`'s `input` becomes part `i` of rank `j`'s `output`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_alltoall, void, alltoall, (ConstElements input, MutableElements output),
                    plain(Collective::alltoall, input, output, 0, options))

  /// Like `async_alltoall`, but `input_parts` and `output_parts` give each part's place and size.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_alltoallv, void, alltoallv,
                    (ConstElements input, Parts input_parts, MutableElements output,
                     Parts output_parts),
                    uneven(Collective::alltoallv, input, std::move(input_parts), output,
                           std::move(output_parts), 0, options))

  /// Copies the `input` of each route's source into the `output` of its target. A rank that is no
  /// route's target gets zeros. All ranks must give the same routes, and a rank that is a source
  /// twice or a target twice is a `bad_argument`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_permute, void, permute,
                    (ConstElements input, MutableElements output, Routes routes),
                    Descriptor{.target = target(),
                               .what = Collective::permute,
                               .input = input,
                               .output = output,
                               .lists = share({.routes = std::move(routes)}),
                               .options = options})

  // Collectives that reduce, element by element.

  /// Reduces all ranks' `input`, element by element, into the root's `output`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_reduce, void, reduce,
                    (ConstElements input, MutableElements output, Reduction reduction, int root),
                    reducing(Collective::reduce, input, output, std::move(reduction), root,
                             options))

  /// Reduces all ranks' `input`, element by element, into every rank's `output`. All ranks get the
  /// same bits.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_allreduce, void, allreduce,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::allreduce, input, output, std::move(reduction), 0,
                             options))

  /// Reduces all ranks' `data` in place, element by element. All ranks get the same bits.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_allreduce, void, allreduce, (MutableElements data, Reduction reduction),
                    reducing(Collective::allreduce, data, data, std::move(reduction), 0, options))

  /// Reduces all ranks' `input`, divides the result into equal parts, and copies part `i` into rank
  /// `i`'s `output`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_reduce_scatter, void, reduce_scatter,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::reduce_scatter, input, output, std::move(reduction), 0,
                             options))

  /// Like `async_reduce_scatter`, but rank `i` gets part `i` of `input_parts`. The parts must cover
  /// `input` in order and without gaps.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_reduce_scatterv, void, reduce_scatterv,
                    (ConstElements input, Parts input_parts, MutableElements output,
                     Reduction reduction),
                    Descriptor{.target = target(),
                               .what = Collective::reduce_scatterv,
                               .input = input,
                               .output = output,
                               .reduction = std::move(reduction),
                               .lists = share({.input_parts = std::move(input_parts)}),
                               .options = options})

  /// Reduces the `input` of ranks 0 to `i` into rank `i`'s `output`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_scan, void, scan,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::scan, input, output, std::move(reduction), 0, options))

  /// Reduces the `input` of the ranks below `i` into rank `i`'s `output`. Rank 0's is unchanged.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_exscan, void, exscan,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::exscan, input, output, std::move(reduction), 0, options))

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::HandleAccess;
  template <class T>
  friend class SharedWindow;

  [[nodiscard]] detail::Object* target() const { return state_.get(); }

  [[nodiscard]] Descriptor plain(Collective what, ConstElements input, MutableElements output,
                                 int root, const Options& options) const {
    return reducing(what, input, output, sum, root, options);
  }

  [[nodiscard]] Descriptor reducing(Collective what, ConstElements input, MutableElements output,
                                    Reduction&& reduction, int root, const Options& options) const {
    return {target(), what, input, output, std::move(reduction), root, {}, options};
  }

  [[nodiscard]] Descriptor uneven(Collective what, ConstElements input, Parts&& input_parts,
                                  MutableElements output, Parts&& output_parts, int root,
                                  const Options& options) const {
    return {target(),
            what,
            input,
            output,
            sum,
            root,
            share({std::move(input_parts), std::move(output_parts)}),
            options};
  }

  static std::shared_ptr<const detail::RankLists> share(detail::RankLists&& lists) {
    return std::allocate_shared<detail::RankLists>(detail::BlockAllocator<detail::RankLists>{},
                                                   std::move(lists));
  }

  std::shared_ptr<detail::Object> state_;
};

/// Joins the job that the options describe, or else the one that a launcher started. A program that
/// was started alone is rank 0 of 1, and ranks that all join again make another job. Without a
/// timeout, `Settings::join_timeout` applies.
/// - Completes with `(error_code, Communicator)`: the communicator of all ranks.
/// - Lifetimes: destroying `worker` aborts the join, and later leaves the job.
/// - Cancellation: `terminal` and `partial`. It ends at once, but the exchange with the launcher is
///   not undone, so other ranks may already count on this one. A timeout may end it up to 1.5 s
///   late.
/// - Errors: `launcher_failure`; `version_mismatch` if a rank runs an incompatible Halyard;
///   `peer_lost` if a rank dies or cannot be reached; `bad_argument` for options that do not fit
///   together; `wrong_key`.
HALYARD_OPERATION_WITH(JoinOptions, async_join, Communicator, join, (Worker & worker),
                       detail::JoinDescriptor{detail::JoinDescriptor::target_of(worker), options})

// The same with plain `Options`. These are templates, so that a list in braces means `JoinOptions`.

template <std::same_as<Options> Plain, detail::CompletionToken Token = asio::deferred_t>
auto async_join(Worker& worker, const Plain& options, Token&& token = {}) {
  return detail::launch<Token>(detail::JoinDescriptor::of(worker, options), token);
}

template <std::same_as<Options> Plain>
Communicator join(Worker& worker, const Plain& options) {
  return detail::run(detail::JoinDescriptor::of(worker, options), nullptr);
}

template <std::same_as<Options> Plain>
Communicator join(Worker& worker, const Plain& options, error_code& error) {
  return detail::run(detail::JoinDescriptor::of(worker, options), &error);
}

}  // namespace halyard

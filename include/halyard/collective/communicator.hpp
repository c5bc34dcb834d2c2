#pragma once

#include <halyard/collective/detail/requests.hpp>
#include <halyard/messaging/worker.hpp>
#include <memory>
#include <utility>

namespace halyard {

template <class T>
class SharedWindow;

/// A group of a job's ranks. Copies are handles to the same communicator. When the last one goes,
/// its pending operations are aborted; with its last communicator, a process leaves the job.
///
/// Each `HALYARD_OPERATION(async_x, Result, x, (parameters), ...)` stands for
///
///     async_x(parameters, [options], [token])     completing with (error_code[, Result])
///     Result x(parameters, [options], [error])
///
/// All ranks must start a communicator's collectives in the same order, and they run in that order.
/// An input may be the very memory of the output, or of this rank's part of it, and likewise the
/// other way round. What only the root uses may be `{}` elsewhere.
class HALYARD_API Communicator {
  using Collective = detail::Collective;
  using Request = detail::CollectiveRequest;

 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Communicator() = default;

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// Among this communicator's ranks that can share memory with this one.
  [[nodiscard]] int local_rank() const;
  [[nodiscard]] int local_size() const;

  [[nodiscard]] Failure failure() const;

  /// The same ranks, with tags and an order of collectives of their own.
  HALYARD_OPERATION(async_dup, Communicator, dup, (),
                    detail::SplitRequest{target(), Collective::dup, 0, 0, options})

  /// The ranks of this rank's color, by key and then by rank. `no_color` gives an empty handle.
  HALYARD_OPERATION(async_split, Communicator, split, (int color, int key),
                    detail::SplitRequest{target(), Collective::split, color, key, options})

  /// The ranks that can share memory with this one.
  HALYARD_OPERATION(async_split_shared, Communicator, split_shared, (),
                    detail::SplitRequest{target(), Collective::split_shared, 0, 0, options})

  /// The ranks that give the same GPU as this one, whatever its id is for them. With none, the
  /// result is an empty handle.
  HALYARD_OPERATION(async_split_by_device, Communicator, split_by_device,
                    (std::optional<Device> device),
                    detail::SplitRequest{target(), Collective::split_by_device, 0, 0, options,
                                         device})

  /// The job's own connection to a rank, for active messages. It lasts as long as the job: `close`
  /// and `abort` end only what is pending on the endpoint.
  HALYARD_OPERATION(async_connect, Endpoint, connect, (int rank),
                    detail::RankEndpointRequest{target(), rank, options})

  // Tagged messages. A tag is any int from 0 on.

  /// Completes when `data` is free again. That may be only after the receive has started.
  HALYARD_OPERATION(async_send, void, send, (ConstElements data, int destination, int tag),
                    detail::TaggedSendRequest{target(), data.view(), destination, tag, options})

  /// Takes the oldest message that fits `source` and `tag`, or `any_source` and `any_tag`. After
  /// `buffer_too_small` the status describes the message, which is still there to receive.
  HALYARD_OPERATION(async_receive, Status, receive, (MutableElements data, int source, int tag),
                    detail::TaggedReceiveRequest{target(), data.view(), source, tag, false,
                                                 options})

  /// Describes the message that a receive would take, and leaves it there.
  HALYARD_OPERATION(async_probe, Status, probe, (int source, int tag),
                    detail::TaggedReceiveRequest{target(), {}, source, tag, true, options})

  /// A send and a receive at once, so that a ring of them cannot deadlock. The buffers may overlap.
  /// If either half fails, the other is cancelled.
  HALYARD_OPERATION(async_sendrecv, Status, sendrecv,
                    (ConstElements input, int destination, int send_tag, MutableElements output,
                     int source, int receive_tag),
                    detail::SendReceiveRequest{target(), input.view(), destination, send_tag,
                                               output.view(), source, receive_tag, options})

  // Collectives that move data.

  HALYARD_OPERATION(async_barrier, void, barrier, (),
                    Request{.target = target(), .what = Collective::barrier, .options = options})

  HALYARD_OPERATION(async_broadcast, void, broadcast, (MutableElements data, int root),
                    plain(Collective::broadcast, data, data, root, options))

  /// The root's `output` gets every rank's `input`, in the order of the ranks.
  HALYARD_OPERATION(async_gather, void, gather,
                    (ConstElements input, MutableElements output, int root),
                    plain(Collective::gather, input, output, root, options))

  HALYARD_OPERATION(async_gatherv, void, gatherv,
                    (ConstElements input, MutableElements output, Parts output_parts, int root),
                    uneven(Collective::gatherv, input, {}, output, std::move(output_parts), root,
                           options))

  /// Every rank's `output` gets its part of the root's `input`.
  HALYARD_OPERATION(async_scatter, void, scatter,
                    (ConstElements input, MutableElements output, int root),
                    plain(Collective::scatter, input, output, root, options))

  HALYARD_OPERATION(async_scatterv, void, scatterv,
                    (ConstElements input, Parts input_parts, MutableElements output, int root),
                    uneven(Collective::scatterv, input, std::move(input_parts), output, {}, root,
                           options))

  HALYARD_OPERATION(async_allgather, void, allgather, (ConstElements input, MutableElements output),
                    plain(Collective::allgather, input, output, 0, options))

  HALYARD_OPERATION(async_allgatherv, void, allgatherv,
                    (ConstElements input, MutableElements output, Parts output_parts),
                    uneven(Collective::allgatherv, input, {}, output, std::move(output_parts), 0,
                           options))

  /// Part `j` of rank `i`'s input becomes part `i` of rank `j`'s output.
  HALYARD_OPERATION(async_alltoall, void, alltoall, (ConstElements input, MutableElements output),
                    plain(Collective::alltoall, input, output, 0, options))

  HALYARD_OPERATION(async_alltoallv, void, alltoallv,
                    (ConstElements input, Parts input_parts, MutableElements output,
                     Parts output_parts),
                    uneven(Collective::alltoallv, input, std::move(input_parts), output,
                           std::move(output_parts), 0, options))

  /// Each route's target gets its source's input; a rank that is no target gets zeros. All ranks
  /// give the same routes, in which none is a source or a target twice.
  HALYARD_OPERATION(async_permute, void, permute,
                    (ConstElements input, MutableElements output, Routes routes),
                    Request{.target = target(),
                            .what = Collective::permute,
                            .input = input,
                            .output = output,
                            .routes = std::move(routes),
                            .options = options})

  // Collectives that reduce, element by element.

  HALYARD_OPERATION(async_reduce, void, reduce,
                    (ConstElements input, MutableElements output, Reduction reduction, int root),
                    reducing(Collective::reduce, input, output, std::move(reduction), root,
                             options))

  HALYARD_OPERATION(async_allreduce, void, allreduce,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::allreduce, input, output, std::move(reduction), 0,
                             options))

  HALYARD_OPERATION(async_allreduce, void, allreduce, (MutableElements data, Reduction reduction),
                    reducing(Collective::allreduce, data, data, std::move(reduction), 0, options))

  /// Every rank's `output` gets its part of the result.
  HALYARD_OPERATION(async_reduce_scatter, void, reduce_scatter,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::reduce_scatter, input, output, std::move(reduction), 0,
                             options))

  HALYARD_OPERATION(async_reduce_scatterv, void, reduce_scatterv,
                    (ConstElements input, Parts input_parts, MutableElements output,
                     Reduction reduction),
                    Request{.target = target(),
                            .what = Collective::reduce_scatterv,
                            .input = input,
                            .output = output,
                            .reduction = std::move(reduction),
                            .input_parts = std::move(input_parts),
                            .options = options})

  /// Rank `i` gets the reduction over the ranks from 0 to `i`.
  HALYARD_OPERATION(async_scan, void, scan,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::scan, input, output, std::move(reduction), 0, options))

  /// Rank `i` gets the reduction over the ranks below `i`. Rank 0's output stays as it is.
  HALYARD_OPERATION(async_exscan, void, exscan,
                    (ConstElements input, MutableElements output, Reduction reduction),
                    reducing(Collective::exscan, input, output, std::move(reduction), 0, options))

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::Access;
  template <class T>
  friend class SharedWindow;

  [[nodiscard]] detail::Object* target() const { return state_.get(); }

  [[nodiscard]] Request plain(Collective what, ConstElements input, MutableElements output,
                              int root, const Options& options) const {
    return reducing(what, input, output, sum, root, options);
  }

  [[nodiscard]] Request reducing(Collective what, ConstElements input, MutableElements output,
                                 Reduction&& reduction, int root, const Options& options) const {
    return {target(), what, input, output, std::move(reduction), root, {}, {}, {}, options};
  }

  [[nodiscard]] Request uneven(Collective what, ConstElements input, Parts&& input_parts,
                               MutableElements output, Parts&& output_parts, int root,
                               const Options& options) const {
    return {
        target(), what,   input, output, sum, root, std::move(input_parts), std::move(output_parts),
        {},       options};
  }

  std::shared_ptr<detail::Object> state_;
};

/// Meets the other processes that a launcher started, and completes with `(error_code,
/// Communicator)`: all of the job's ranks. A program that was started alone is rank 0 of 1. With no
/// timeout given, `Settings::join_timeout` applies. Ranks that join again make another job.
template <detail::CompletionToken Token = asio::deferred_t>
auto async_join(Worker& worker, const Options& options, Token&& token = {}) {
  return detail::launch<Token>(detail::JoinRequest{detail::JoinRequest::target_of(worker), options},
                               token);
}
template <detail::CompletionToken Token = asio::deferred_t>
auto async_join(Worker& worker, Token&& token = {}) {
  return async_join(worker, Options{}, std::forward<Token>(token));
}
HALYARD_API Communicator join(Worker& worker, const Options& options = {});
HALYARD_API Communicator join(Worker& worker, const Options& options, error_code& error);
HALYARD_API Communicator join(Worker& worker, error_code& error);

}  // namespace halyard

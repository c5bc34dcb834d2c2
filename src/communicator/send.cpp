#include "communicator/tagged.hpp"
#include "communicator/tracing.hpp"
#include "messaging/adapters.hpp"
#include "messaging/send_batch.hpp"

namespace halyard::communicator {
namespace {

using messaging::SendBatch;

protocol::MessageOutline outline_of(const job::Group& group,
                                    const detail::TaggedSendDescriptor& send) {
  return {.id = static_cast<MessageId>(send.tag),
          .flags = protocol::kTagged,
          .pieces = {&send.data, 1},
          .label = {group[send.rank].mailboxes.tagged, static_cast<std::uint32_t>(group.rank())}};
}

class PendingTaggedSend final : public job::RankSend,
                                public messaging::PayloadOperation,
                                public PointToPoint {
 public:
  PendingTaggedSend(CommunicatorState& communicator, const detail::TaggedSendDescriptor& send,
                    Request& request)
      : RankSend{outline_of(communicator.group(), send)},
        PayloadOperation{send.target->engine, request, send.options.timeout},
        communicator_{communicator},
        rank_{send.rank} {
    protocol = send.protocol;
    is_held = bool{send.options.queue};
    communicator.add(*this);
  }

 private:
  void finish(const error_code& error) override {
    if (!error || obstacle_) return complete(error ? obstacle_ : error);
    complete(
        communicator_.explain(is_recalled_ && error == Error::rejected ? aborted() : error, rank_));
  }

  void fail(const error_code& obstacle) override { cancel(obstacle_ = obstacle); }

  collective::Reporter::Entry entry() override {
    return {{.kind = diagnosis::Operation::Kind::send,
             .flags = stage > Stage::announced ? diagnosis::Operation::kMoves : 0U,
             .peer = rank_,
             .tag = static_cast<int>(id),
             .bytes = pieces.views().front().size()},
            this};
  }

  [[nodiscard]] Inquirer* inquirer() const override {
    return CommunicatorState::inquirer_for(*this, &communicator_);
  }

  // The connection may not have been there at the start.
  void outline_end(trace::Event& event) override {
    event.take(route);
    if (obstacle_) return;
    outline_message(communicator_, trace::Event::Role::send, rank_, static_cast<int>(id), event);
    event.bytes = size;
  }

  void on_queue_turn() override { release(); }

  std::function<bool()> cancel_if_unmatched() override {
    if (stage < Stage::announced) {
      cancel(aborted());
      return {};
    }
    if (stage > Stage::announced) return {};
    // Only its receiver knows whether an announced message has been matched.
    is_recalled_ = true;
    const bool is_to_self = !obstacle_ && rank_ == communicator_.group().rank();
    protocol::Channel& channel = recall().use();
    if (!is_to_self) return {};
    channel.ping();
    return
        [&channel, before = channel.acks()] { return channel.acks() != before || channel.ended(); };
  }

  Connection* try_cancel(const error_code& reason, job::Rest rest) override {
    return withdraw(reason, rest);
  }
  [[nodiscard]] Direction direction() const override { return Direction::sending; }
  [[nodiscard]] bool is_cancellable() const override { return has_timeout_or_ticket(); }

  CommunicatorState& communicator_;
  int rank_;
  bool is_recalled_ = false;
  error_code obstacle_;
};

class TaggedBatch final : public SendBatch, public PointToPoint {
 public:
  TaggedBatch(CommunicatorState& communicator, Connection& connection, int rank)
      : SendBatch{connection.engine()},
        communicator_{communicator},
        connection_{connection},
        rank_{rank} {
    communicator.add(*this);
  }

 private:
  // The link copies a batch and never reads the user's memory, so cancelling ends it at once.
  void fail(const error_code& obstacle) override {
    connection_.use().cancel(*this, obstacle_ = obstacle);
  }

  void finish(const error_code& error) override {
    SendBatch::finish(!error || obstacle_ ? error : communicator_.explain(error, rank_));
  }

  CommunicatorState& communicator_;
  Connection& connection_;
  int rank_;
  error_code obstacle_;
};

[[gnu::noinline]] void queue_send(const detail::TaggedSendDescriptor& send, bool is_in_burst,
                                  Request& request) {
  CommunicatorState& communicator = communicator_of(*send.target);
  require_valid(send.data);
  if (const error_code obstacle = communicator.obstacle(send.rank))
    return send.target->engine.complete(request, obstacle);
  job::ConnectionTable& connections = communicator.job().connections();
  const int job_rank = communicator.group()[send.rank].job_rank;
  if (Connection* connection = send.options.queue ? nullptr : connections.connection_to(job_rank)) {
    const SendOptions options{.protocol = send.protocol, .timeout = send.options.timeout};
    const auto new_batch = [&] { return new TaggedBatch{communicator, *connection, send.rank}; };
    if (SendBatch::try_add(*connection, outline_of(communicator.group(), send), options,
                           is_in_burst, request, new_batch))
      return;
  }
  (new PendingTaggedSend{communicator, send, request})->start(connections, job_rank);
}

/// For a send whose destination is no rank: completes it if that is `null_rank`.
[[gnu::cold, gnu::noinline]] void send_to_nobody(const detail::TaggedSendDescriptor& send,
                                                 Request& request) {
  check_destination(communicator_of(*send.target).group(), send.rank, send.tag);
  require_valid(send.data);
  send.target->engine.complete(request);
}

}  // namespace

void submit_partitioned(const detail::TaggedSendDescriptor& send, Request& request) {
  CommunicatorState& communicator = communicator_of(*send.target);
  if (const error_code obstacle = communicator.obstacle(send.rank))
    return send.target->engine.complete(request, obstacle);
  auto& pending = *new PendingTaggedSend{communicator, send, request};
  pending.label.mailbox = protocol::Mailbox::companion_of(pending.label.mailbox);
  pending.start(communicator.job().connections(), communicator.group()[send.rank].job_rank);
}

}  // namespace halyard::communicator

namespace halyard::detail {

void submit(TaggedSendDescriptor& descriptor, Request& request) {
  Scheduler& scheduler = descriptor.target->engine;
  const communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  const job::Group& group = state.group();
  if (!communicator::is_rank(group, descriptor.rank)) [[unlikely]]
    return communicator::send_to_nobody(descriptor, request);
  communicator::require_tag(descriptor.tag);
  const protocol::MessageOutline message = communicator::outline_of(group, descriptor);
  job::Connection* connection =
      state.job().connections().connection_to(group[descriptor.rank].job_rank);
  // A handler may drop the communicator next, which would cancel a batch.
  const bool is_in_burst = connection != nullptr &&
                           connection->bursts().note_send(scheduler, request) &&
                           request.waiter == Request::Waiter::poller;
  if (connection != nullptr && !is_in_burst && !state.is_obstructed(descriptor.rank) &&
      connection->channel().sender().try_send(message, descriptor.protocol)) [[likely]]
    return scheduler.complete(request);
  communicator::queue_send(descriptor, is_in_burst, request);
}

void submit_held(TaggedSendDescriptor& descriptor, Request& request) {
  if (descriptor.rank == null_rank) return communicator::send_to_nobody(descriptor, request);
  communicator::check_destination(communicator::communicator_of(*descriptor.target).group(),
                                  descriptor.rank, descriptor.tag);
  communicator::queue_send(descriptor, false, request);
}

std::string describe(const TaggedSendDescriptor& descriptor) {
  return concat("send of tag ", descriptor.tag, " to rank ", descriptor.rank);
}

HALYARD_INSTANTIATE_POLLED(TaggedSendDescriptor);
template std::unique_ptr<OwnedRequest> start_polled(TaggedSendDescriptor&);

}  // namespace halyard::detail

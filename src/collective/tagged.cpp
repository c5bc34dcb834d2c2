// A communicator's operations between two ranks.

#include <halyard/memory/buffer.hpp>
#include <optional>
#include <utility>

#include "collective/arguments.hpp"
#include "collective/group.hpp"
#include "collective/operations.hpp"
#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"

namespace halyard::collective {
namespace {

using Goal = protocol::ReceiveOperation::Goal;

void require_tag(int tag) {
  if (tag < 0) throw system_error{Error::bad_argument, concat("the tag ", tag, " is negative")};
}

void require_valid(ConstView data) {
  if (!is_valid(data))
    throw system_error{Error::bad_argument, "the data has a size but no address"};
  if (!is_plain(data)) require_usable(data, "the data");
}

/// `data` must outlive the result.
protocol::MessageOutline outline(const Group& group, const ConstView& data, int rank, int tag) {
  const Roster& roster = group.roster();
  require_rank(rank, roster.size(), "the destination");
  require_tag(tag);
  require_valid(data);
  return {.id = static_cast<MessageId>(tag),
          .flags = protocol::kTagged,
          .pieces = {&data, 1},
          .label = {roster[rank].mailboxes.tagged, static_cast<std::uint32_t>(roster.rank())}};
}

void check_receive(const Group& group, MutableView data, int source, int tag) {
  if (source != any_source) require_rank(source, group.roster().size(), "the source");
  if (tag != any_tag) require_tag(tag);
  require_valid(data);
}

bool try_send(Group& group, int rank, const protocol::MessageOutline& message) {
  return try_send(group.job().mesh(), group.roster()[rank].job_rank, message);
}

Buffer copy_of(ConstView data) {
  Buffer twin = is_on_device(data) ? Buffer{MemoryKind::device, data.size(), Device::of(data)}
                                   : Buffer{MemoryKind::host, data.size()};
  copy(twin, data);
  return twin;
}

/// A send, a receive, or both. It ends when they have, with the first error.
class Exchange final : public messaging::Transfer, public Dependent {
 public:
  Exchange(Group& group, detail::Completion& completion, Timeout timeout)
      : Transfer{group.job().engine(), completion, timeout}, group_{group} {
    group.add(*this);
  }

  void receive(Goal goal, MutableView data, int source, int tag) {
    ++unfinished_;
    group_.watch(source);
    engine().matcher().start(receive_.emplace(*this, goal, data, source, tag));
  }

  /// Owns what is sent from it.
  void keep(Buffer copy) { copy_ = std::move(copy); }

  void send(int rank, const protocol::MessageOutline& message) {
    ++unfinished_;
    send_.emplace(*this, rank, message).start(group_.job().mesh(), group_.roster()[rank].job_rank);
  }

  /// After the above. A message that had arrived is received whatever has happened since.
  void run() {
    if (unfinished_ > 1) check_hope();
    release();
  }

  void check_hope() override {
    const bool waits = receive_ && !receive_->finished && !receive_->is_matched();
    const error_code obstacle =
        group_.obstacle(waits ? static_cast<int>(receive_->wanted_source) : kNoRank);
    if (!obstacle) return;
    obstacle_ = obstacle;
    cancel(obstacle);
  }

 private:
  struct Send final : Outgoing {
    Send(Exchange& its_owner, int its_rank, const protocol::MessageOutline& message)
        : Outgoing{message}, owner{its_owner}, rank{its_rank} {}

    void finish(const error_code& error) override {
      finished = true;
      owner.on_finished(error, rank);
    }

    Exchange& owner;
    int rank;
    bool finished = false;
  };

  struct Receive final : Incoming {
    Receive(Exchange& its_owner, Goal wanted, MutableView data, int from, int tag)
        : Incoming{its_owner.group_.tagged(), wanted, data, from, tag}, owner{its_owner} {}

    void finish(const error_code& error) override {
      finished = true;
      const auto rank = static_cast<int>(found_source);
      if (!error || error == Error::buffer_too_small) {
        owner.result<Status>() = {rank, static_cast<int>(found.id()), found.size()};
      }
      owner.on_finished(error, rank);
    }

    Exchange& owner;
    bool finished = false;
  };

  /// One half has failed, so the other may wait in vain.
  struct Withdrawal final : messaging::Service {
    explicit Withdrawal(Exchange& its_owner) : owner{its_owner} {}
    void serve() override { owner.cancel(aborted()); }

    Exchange& owner;
  };

  void on_finished(const error_code& error, int rank) {
    if (error && !error_) {
      error_ = obstacle_ ? obstacle_ : group_.explain(error, rank);
      engine().loop().request(withdrawal_);
    }
    release();
  }

  void release() {
    if (--unfinished_ == 0) complete(error_);
  }

  Connection* try_cancel(const error_code& reason) override {
    ++unfinished_;
    Connection* stalling = nullptr;
    if (receive_ && !receive_->finished) stalling = receive_->withdraw(reason);
    if (send_ && !send_->finished) {
      if (Connection* connection = send_->withdraw(reason)) stalling = connection;
    }
    release();
    return stalling;
  }

  [[nodiscard]] std::uint64_t bytes_moved(const Counters& counters) const override {
    return (send_ ? counters.bytes_sent : 0) + (receive_ ? counters.bytes_received : 0);
  }

  Group& group_;
  /// Once this is set, the group may go while a transfer runs on.
  error_code obstacle_;
  int unfinished_ = 1;  // One is for the start.
  error_code error_;
  Withdrawal withdrawal_{*this};
  Buffer copy_;
  std::optional<Receive> receive_;
  std::optional<Send> send_;
};

class PendingEndpoint final : public messaging::Pending, public Dependent, private Mesh::Waiter {
 public:
  PendingEndpoint(Group& group, detail::Completion& completion, Timeout timeout, int rank)
      : Pending{group.job().engine(), completion, timeout}, group_{group}, rank_{rank} {}

  void start() {
    if (const error_code obstacle = group_.obstacle(rank_)) return complete(obstacle);
    group_.add(*this);
    group_.job().mesh().connect(group_.roster()[rank_].job_rank, *this);
  }

  void cancel(const error_code& reason) override { complete(reason); }

  void check_hope() override {
    if (const error_code obstacle = group_.obstacle(rank_)) complete(obstacle);
  }

 private:
  void on_connection(Connection* connection) override {
    if (connection == nullptr) return complete(group_.explain(Error::peer_closed, rank_));
    result<Endpoint>() = detail::Access::endpoint_for(*connection);
    complete({});
  }

  Group& group_;
  int rank_;
};

}  // namespace

void begin(detail::TaggedSendRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  const auto message = outline(group, request.data, request.rank, request.tag);
  const error_code obstacle = group.obstacle(request.rank);
  if (obstacle || try_send(group, request.rank, message)) {
    return conclude(request.target->engine, completion, obstacle);
  }
  auto* exchange = new Exchange{group, completion, request.options.timeout};
  exchange->send(request.rank, message);
  exchange->run();
}

void begin(detail::TaggedReceiveRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  check_receive(group, request.data, request.rank, request.tag);
  auto* exchange = new Exchange{group, completion, request.options.timeout};
  exchange->receive(request.only_probes ? Goal::peek : Goal::data, request.data, request.rank,
                    request.tag);
  exchange->run();
}

void begin(detail::SendReceiveRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  auto message = outline(group, request.input, request.destination, request.send_tag);
  check_receive(group, request.output, request.source, request.receive_tag);
  if (const error_code obstacle = group.obstacle(request.destination)) {
    return conclude(request.target->engine, completion, obstacle);
  }
  const bool sent = try_send(group, request.destination, message);
  Buffer copy = !sent && overlap(request.input, request.output) ? copy_of(request.input) : Buffer{};
  const ConstView copied = copy;
  if (!copy.empty()) message.pieces = {&copied, 1};
  auto* exchange = new Exchange{group, completion, request.options.timeout};
  exchange->keep(std::move(copy));
  if (!sent) exchange->send(request.destination, message);
  exchange->receive(Goal::data, request.output, request.source, request.receive_tag);
  exchange->run();
}

void begin(detail::RankEndpointRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  require_rank(request.rank, group.roster().size(), "the peer");
  (new PendingEndpoint{group, completion, request.options.timeout, request.rank})->start();
}

}  // namespace halyard::collective

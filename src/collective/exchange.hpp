#pragma once

#include <halyard/memory/buffer.hpp>
#include <optional>

#include "collective/group.hpp"

namespace halyard::collective {

// Both throw `bad_argument`.
/// `data` must outlive the result.
protocol::MessageOutline outline(const Group& group, const ConstView& data, int rank, int tag);
void check_receive(const Group& group, MutableView data, int source, int tag);

/// Sends a small message with no operation. Does nothing if it is large, or anything is amiss.
bool try_send(Group& group, ConstView data, int rank, int tag);

/// A tagged send, a receive, or both. It ends when they have, with the first error.
class Exchange final : public messaging::Transfer, public Dependent {
 public:
  using Goal = protocol::ReceiveOperation::Goal;

  [[gnu::always_inline]] Exchange(Group& group, detail::Completion& completion, Timeout timeout)
      : Transfer{group.job().engine(), completion, timeout}, group_{group} {
    group.add(*this);
  }

  void receive(Goal goal, MutableView data, int source, int tag) {
    ++unfinished_;
    group_.watch(source);
    Receive& incoming = receive_.emplace(*this, goal, data, source, tag);
    incoming.holds = goal == Goal::data && claim() != nullptr;
    engine().matcher().start(incoming);
  }

  /// Owns what is sent from it.
  void keep(Buffer copy) { copy_ = std::move(copy); }

  void send(int rank, const protocol::MessageOutline& message,
            Protocol protocol = Protocol::automatic) {
    ++unfinished_;
    send_.emplace(*this, rank, message).protocol = protocol;
    send_->start(group_.job().mesh(), group_.roster()[rank].job_rank);
  }

  /// After the above. A message that had arrived is received whatever has happened since.
  void run() {
    if (unfinished_ > 1 && !group_.is_untroubled()) check_hope();
    release();
  }

  void check_hope() override;

  /// For a send alone, unless its message has met a receive. Returns the connection if the receiver
  /// has to say which.
  Connection* cancel_if_unmatched();

 private:
  struct Send final : Outgoing {
    Send(Exchange& its_owner, int its_rank, const protocol::MessageOutline& message)
        : Outgoing{message}, owner{its_owner}, rank{its_rank} {}

    void finish(const error_code& error) override;

    Exchange& owner;
    int rank;
    bool finished = false;
    bool is_recalled = false;
  };

  struct Receive final : Incoming {
    Receive(Exchange& its_owner, Goal wanted, MutableView data, int from, int tag)
        : Incoming{its_owner.group_.tagged(), wanted, data, from, tag}, owner{its_owner} {}

    void finish(const error_code& error) override;

    Exchange& owner;
    bool finished = false;
  };

  /// One half has failed, so the other may wait in vain.
  struct Withdrawal final : messaging::Service {
    explicit Withdrawal(Exchange& its_owner) : owner{its_owner} {}
    void serve() override;

    Exchange& owner;
  };

  [[nodiscard]] int needed_rank() const;
  void on_finished(const error_code& error, int rank);
  void note_error(const error_code& error, int rank);
  void release();

  Connection* try_cancel(const error_code& reason, Rest rest) override;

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

}  // namespace halyard::collective

#pragma once

#include <functional>
#include <list>
#include <set>

#include "bootstrap/branch.hpp"
#include "bootstrap/call.hpp"
#include "bootstrap/meeting.hpp"

namespace halyard::bootstrap {

/// A process's children at a meeting. It accepts them, and gathers who arrives and departs through
/// each of them.
class Hub {
 public:
  /// Returns another talker for a caller to go to, or nothing to take it here.
  using Redirect = std::function<std::optional<TalkerAddress>(const Call&)>;

  /// `ticket` is zero for rank 0. Either listener may be closed.
  Hub(Poller& poller, const Meeting& meeting, Ticket ticket, Socket local_listener, Socket listener,
      Redirect redirect = nullptr);

  [[nodiscard]] bool has_news() const { return !news_.is_empty(); }
  Report take_news() { return std::exchange(news_, {}); }
  /// Reads what the children have said, ahead of the poller.
  void catch_up();

  /// The children that came over TCP.
  [[nodiscard]] int talkers() const;
  /// Names the last caller with a wrong key or version, as the end of a sentence.
  [[nodiscard]] const std::string& last_mismatch() const { return last_mismatch_; }

  /// Passes a refusal towards that process, or drops it if it is a child.
  void refuse(Ticket ticket, std::string_view reason);
  void tell_all(const Word& word);

  /// Ends the meeting, and returns the children. With `admitted`, it drops those that are not in
  /// it: they came too late for rank 0 to hear of them.
  std::vector<Branch> start(const std::set<Ticket>* admitted, Deadline deadline);

 private:
  struct Child {
    Child(Hub& hub, Branch its_branch, Ticket its_ticket);

    Branch branch;
    Ticket ticket;
    /// It, and all that have arrived through it.
    std::set<Ticket> tickets;
    Watch watch;
  };

  HelloAcceptor accept_at(Socket listener);
  std::optional<Psk> find_key(std::string_view id);
  bool read_hello(HelloAcceptor::Caller& caller);
  void answer(const Call& call, Branch branch);
  void read(Child& child);
  void drop(const Child& child);

  Poller& poller_;
  const Meeting& meeting_;
  Ticket ticket_;
  Redirect redirect_;
  Report news_;
  error_code no_key_;
  std::string last_mismatch_;
  std::list<Child> children_;
  HelloAcceptor local_acceptor_;
  HelloAcceptor acceptor_;
};

}  // namespace halyard::bootstrap

#pragma once

#include <cstdint>
#include <halyard/messaging/endpoint.hpp>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "job/keep_alives.hpp"
#include "job/local_queues.hpp"
#include "job/rank_connector.hpp"

namespace halyard::job {

/// A job's connections: at most one to each rank, made when either side first needs it.
/// connection_table.cpp opens and ends them, and connection_notes.cpp passes on leaves and deaths.
class ConnectionTable final : private DeferredTask, private RankConnector::Owner {
 public:
  /// Learns of the end of ranks. It is called from the loop.
  class Owner {
   public:
    /// The connection has ended, and all that the rank sent has arrived. `cause` may say why.
    virtual void on_ended(int rank, Ending ending, const std::string& cause) = 0;
    /// The `witness`, which may be this rank, reports a death.
    virtual void on_death(int witness, Membership::Death death) = 0;
    /// This one may be called at any time.
    [[nodiscard]] virtual bool is_dead(int rank) const = 0;

   protected:
    ~Owner() = default;
  };

  class Waiter : public ListHook<Waiter> {
   public:
    /// `connection` is null if the rank cannot be reached.
    virtual void on_connection(Connection* connection) = 0;

   protected:
    ~Waiter() = default;
  };

  /// Takes the addresses, the sockets, the queues and the secret out of `wire_up`.
  ConnectionTable(messaging::Engine& engine, Owner& owner, const std::vector<PeerInfo>& peer_infos,
                  const std::vector<WireUp::Neighbour>& neighbours, WireUp& wire_up);
  ConnectionTable(const ConnectionTable&) = delete;
  ConnectionTable& operator=(const ConnectionTable&) = delete;
  ~ConnectionTable();

  /// Null unless the connection is open.
  [[nodiscard]] Connection* connection_to(int rank) const {
    return open_[static_cast<std::size_t>(rank)];
  }

  [[nodiscard]] bool is_neighbour(int rank) const {
    return peer_info(rank).node == peer_info(rank_).node;
  }
  [[nodiscard]] Contact contact(int rank) const { return address_book_.contact(rank); }
  /// The ranks whose connection has broken, for a cause that is not yet known.
  [[nodiscard]] std::vector<int> lost_in_doubt() const;
  /// Whether a connection is open or being made, or the cause of its end is not yet known.
  [[nodiscard]] bool is_in_touch(int rank) const;
  [[nodiscard]] bool has_said_goodbye(int rank) const {
    return said_goodbye_.contains(rank) || has_node_left(peer_info(rank).node);
  }
  /// Whether the node's last rank has said that all its ranks have left in good order.
  [[nodiscard]] bool has_node_left(int id) const { return nodes_left_.contains(id); }
  /// Takes in the notes that came outside the connections. False if some may be left.
  bool read_side_notes();
  /// How many more connections may be made just to watch ranks, given the limit on descriptors.
  [[nodiscard]] int room_for_watching() const;

  /// Starts to connect, unless that has been done, so that the rank's end will be noticed.
  void connect(int rank);
  /// Also tells `waiter` the result, perhaps at once. A rank's waiters are called in order.
  void connect(int rank, Waiter& waiter);

  /// Opens the connections to the ranks that have begun to write to their queues.
  void accept_queues() {
    if (queues_) queues_->links().take_marks();
  }

  void catch_up() {
    if (queues_) queues_->links().catch_up();
    ucx_workers_.catch_up();
    engine_.catch_up_on_sockets();
  }

  /// Reports a death to the connected ranks, and to those that connect later. The dead rank's
  /// connection fails. If that is this rank, all do.
  void spread_death(int dead);
  /// The rank that `is_last` of its node makes sure that all others hear it. Unless it
  /// `is_patient`, the worker's end waits only a moment for that.
  void say_goodbye(bool is_last, bool is_patient);
  /// Keeps the worker's shutdown from waiting for that rank. `close(false)` does so for all ranks.
  void suspect(int rank) const;
  void close(bool patiently);

 private:
  struct Peer;

  Peer& peer(int rank);
  [[nodiscard]] const PeerInfo& peer_info(int rank) const {
    return peer_infos_[static_cast<std::size_t>(rank)];
  }
  void tell(int rank, std::uint32_t note);
  void report_death(int witness, Membership::Death death);
  void report_silent_node(int id);
  void answer_inquest(const SidePorts::Note& question);
  void end_after_inquest(Peer& other, Ending ending, const std::string& cause);
  void on_connection_end(Peer& other, const error_code& error);
  void give_up(Peer& other, int dead);
  void send_by_courier(std::vector<int>& ranks, std::uint32_t note, bool is_patient);
  void end_dials_to_leavers();
  void send_datagram(int rank, std::uint32_t note) const;
  [[nodiscard]] bool is_congested(int rank) const;
  bool has_live_lifeline(int rank);
  void on_note(int from, std::uint32_t note);
  [[nodiscard]] bool has_queue_to(int rank) const;
  void connect_by_queue(Peer& other);
  void connect_to_self(Peer& self);
  bool on_socket(int rank) override;
  void on_open(int rank, Connection& connection) override;
  void on_unconnected(int rank, Ending ending, const std::string& cause) override;
  void end(Peer& peer, Ending ending, const std::string& cause);
  static void call_waiters(Peer& peer, Connection* connection);
  void stop_connecting();
  void run_deferred() override;

  messaging::Engine& engine_;
  Owner& owner_;
  int rank_;
  const std::vector<PeerInfo>& peer_infos_;
  const std::vector<WireUp::Neighbour>& neighbours_;
  AddressBook address_book_;
  KeepAlives keep_alives_;
  ucx::WorkerPool ucx_workers_;
  std::shared_ptr<LocalQueues> queues_;
  std::vector<Connection*> open_;
  /// Only the ranks that this one has dialled, or that have dialled it.
  std::map<int, std::unique_ptr<Peer>> peers_;
  std::vector<Peer*> ended_;
  std::set<int> said_goodbye_;
  std::set<int> nodes_left_;
  /// Each with its witness.
  std::vector<std::pair<int, Membership::Death>> reports_;
  std::vector<int> deaths_;
  bool connects_ = true;
  bool closed_ = false;
  SidePorts side_ports_;
  std::list<Watch> side_notes_;
  RankConnector connector_;
};

}  // namespace halyard::job

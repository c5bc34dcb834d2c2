#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "job/connection_table.hpp"
#include "job/crash_detector.hpp"
#include "job/membership.hpp"
#include "job/wire_up.hpp"

namespace halyard::job {

/// This process's part in a job. It learns which ranks have left or died, and tells its
/// communicators.
class Job final : public Resource, private ConnectionTable::Owner {
 public:
  /// A communicator. It is called from the loop.
  class User {
   public:
    /// A rank has left or died, or a rank of this host has rung the doorbell for news.
    virtual void on_job_news() = 0;

   protected:
    ~User() = default;
  };

  /// The caller must have the engine adopt the job. It takes all of `wire_up` but the ring.
  Job(messaging::Engine& engine, WireUp& wire_up);

  [[nodiscard]] messaging::Engine& engine() const { return engine_; }
  /// The same on all ranks. It is no secret.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(peer_infos_.size()); }
  [[nodiscard]] const PeerInfo& peer_info(int rank) const {
    return peer_infos_[static_cast<std::size_t>(rank)];
  }
  /// Whether every rank can see a device, and so might have its data there.
  [[nodiscard]] bool all_have_devices() const { return all_have_devices_; }
  /// Null once this process has left.
  [[nodiscard]] const std::shared_ptr<NodeControlBlock>& control_block() const {
    return control_block_;
  }
  bootstrap::LauncherReports& launcher() { return launcher_; }
  ConnectionTable& connections() { return connections_; }
  [[nodiscard]] const Membership& membership() const { return membership_; }

  /// `id` is that of the communicator's tagged mailbox. The process leaves the job when its last
  /// communicator is removed.
  void add(std::uint32_t id, User& user) { users_.emplace(id, &user); }
  void remove(std::uint32_t id);

  /// Makes sure that the rank's end will be noticed, by connecting to it if nothing else would
  /// tell.
  void watch(int rank) {
    if (connections_.connection_to(rank) == nullptr && !is_watched_here(rank))
      connections_.connect(rank);
  }

  /// Why a rank is unreachable. No error if it is not, or if nothing speaks against a proper leave.
  [[nodiscard]] error_code suspicious_loss(int rank) const;

  /// Whether this process's device has cut it off from another rank.
  [[nodiscard]] bool has_device_fault() const { return has_device_fault_; }

  /// Whether the rank has begun to leave in good order.
  [[nodiscard]] bool has_said_goodbye(int rank) const;

  /// Also if only another rank of this host has noticed it so far.
  [[nodiscard]] bool is_dead(int rank) const override {
    return membership_.is_dead(rank) ||
           (control_block_ != nullptr && control_block_->is_dead(rank));
  }
  /// The first death of a rank for which `concerns` holds, with the same proviso.
  [[nodiscard]] std::optional<Membership::Death> first_death(
      const std::function<bool(int rank)>& concerns) const;

  /// If a device's fault has cut this rank off from that one, the rank of that device now counts as
  /// dead. An agreement needs to reach every rank that it does not do without.
  void settle_device_fault(int rank);

  /// Whether the kernel reports the exits of the ranks of this host.
  [[nodiscard]] bool watches_neighbours() const { return exits_.size() + 1 == neighbours_.size(); }

  void say_goodbye() override;
  void shut_down() override;

 private:
  [[nodiscard]] bool has_announced_leave(int neighbour) const {
    return control_block_->has_left(peer_info(neighbour).local_rank);
  }
  [[nodiscard]] bool has_gone(int rank) const {
    return !membership_.is_present(rank) || has_said_goodbye(rank);
  }
  [[nodiscard]] bool is_watched_here(int rank) const;
  void on_ended(int rank, Ending ending, const std::string& cause) override;
  void on_death(int witness, Membership::Death death) override;
  void on_exit(int rank);
  void read_control_block();
  void note_loss(int rank, Error error, const std::string& cause);
  void note_death(Membership::Death death);
  void take_announced_deaths();
  void record_death(Membership::Death death);
  [[nodiscard]] bool is_last_of_node() const;
  void mend_ring();
  void watch_previous_neighbour();
  void tell_users();
  /// Whether this rank, as it leaves, waits for slow ranks.
  [[nodiscard]] bool is_patient() const;

  messaging::Engine& engine_;
  std::uint64_t id_;
  int rank_;
  std::vector<PeerInfo> peer_infos_;
  std::vector<WireUp::Neighbour> neighbours_;
  std::shared_ptr<NodeControlBlock> control_block_;
  bool all_have_devices_;
  bootstrap::LauncherReports launcher_;

  /// How far back in rank order the nearest rank is that has not gone.
  int steps_to_previous_ = 1;
  std::uint64_t deaths_version_ = 0;
  bool said_goodbye_ = false;
  bool has_device_fault_ = false;
  Membership membership_;
  std::map<std::uint32_t, User*> users_;
  Watch doorbell_;
  std::list<ExitWatch::Listener> exits_;
  ConnectionTable connections_;
  CrashDetector crash_detector_;
};

}  // namespace halyard::job

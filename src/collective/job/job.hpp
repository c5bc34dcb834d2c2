#pragma once

#include <halyard/collective/status.hpp>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "collective/job/mesh.hpp"
#include "collective/job/muster.hpp"
#include "collective/job/notices.hpp"

namespace halyard::collective {

/// This process's part in a job. It learns which ranks have left or died, and tells its groups.
class Job final : public messaging::Resource, private Mesh::Owner {
 public:
  /// A communicator. Both functions are called from the loop.
  class User {
   public:
    /// A rank has left or died, or one of this host has something to show.
    virtual void on_job_news() = 0;
    virtual void on_notice(const Notice& notice) = 0;

   protected:
    ~User() = default;
  };

  /// The engine must adopt it. It takes all of the muster but the ring.
  Job(messaging::Engine& engine, Muster& muster, std::unique_ptr<protocol::Mailbox> notices);

  [[nodiscard]] messaging::Engine& engine() const { return engine_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(cards_.size()); }
  [[nodiscard]] const Card& card(int rank) const { return cards_[static_cast<std::size_t>(rank)]; }
  /// Whether any two ranks run collectives through shared memory.
  [[nodiscard]] bool has_clusters() const { return has_clusters_; }
  /// Whether every rank can see a device, and so might have its data there.
  [[nodiscard]] bool all_have_devices() const { return all_have_devices_; }
  /// Null once this process has left.
  [[nodiscard]] const std::shared_ptr<Board>& board() const { return board_; }
  Mesh& mesh() { return mesh_; }
  Notices& notices() { return notices_; }

  /// `id` is that of the group's tagged mailbox. The process leaves the job with its last group.
  void add(std::uint32_t id, User& user);
  void remove(std::uint32_t id);

  /// So that the rank's end will be noticed.
  void watch(int rank) {
    if (mesh_.connection_to(rank) == nullptr && !is_watched_here(rank)) mesh_.connect(rank);
  }

  /// Nothing more will come from it.
  [[nodiscard]] bool has_left(int rank) const { return left_[static_cast<std::size_t>(rank)] != 0; }

  /// Why no message can pass between this rank and that one, which is not known to have left or
  /// died. No error if that is not so.
  [[nodiscard]] error_code loss(int rank) const {
    const auto found = losses_.find(rank);
    return found == losses_.end() ? error_code{} : found->second;
  }
  [[nodiscard]] bool is_out_of_reach(int rank) const {
    return has_left(rank) || losses_.contains(rank);
  }
  /// Whether this process's device has cut it off from another rank.
  [[nodiscard]] bool has_device_fault() const { return has_device_fault_; }
  /// Or is out of reach.
  [[nodiscard]] bool has_any_left() const { return has_any_left_; }

  struct Death {
    int rank;
    std::string cause;
  };
  /// The first one, which ends the job.
  [[nodiscard]] const std::optional<Death>& death() const { return death_; }
  /// The same, or what another rank of this host has announced since the last news.
  [[nodiscard]] std::optional<Death> latest_death() const;

  void say_goodbye() override;
  void shut_down() override;

 private:
  [[nodiscard]] bool is_neighbour(int rank) const { return card(rank).node == card(rank_).node; }
  [[nodiscard]] bool is_watched_here(int rank) const;
  void on_ended(int rank, Mesh::Ending ending, const std::string& cause) override;
  void on_death(int rank) override { note_death({rank, {}}); }
  void on_exit(int rank);
  void on_notice(int rank, const Notice& notice);
  void read_board();
  void note_leave(int rank);
  void note_loss(int rank, Error error, const std::string& cause);
  void note_death(Death death);
  void tell_users();

  messaging::Engine& engine_;
  int rank_;
  std::vector<Card> cards_;
  std::vector<Muster::Neighbour> neighbours_;
  std::shared_ptr<Board> board_;
  bool all_have_devices_;
  bool has_clusters_ = false;
  bool said_goodbye_ = false;

  bool has_any_left_ = false;
  bool has_device_fault_ = false;
  std::vector<std::uint8_t> left_;
  std::map<int, error_code> losses_;
  std::optional<Death> death_;
  std::map<std::uint32_t, User*> users_;
  /// For groups that this rank is still making. Nobody would send them again.
  std::map<std::uint32_t, Notice> early_verdicts_;
  std::list<messaging::Watch> watches_;
  Mesh mesh_;
  Notices notices_;
};

}  // namespace halyard::collective

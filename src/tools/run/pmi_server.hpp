#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/file_descriptor.hpp"

namespace halyard::run {

/// Serves PMI-1 to the ranks: a store of keys, and a barrier.
class PmiServer {
 public:
  explicit PmiServer(int ranks, int restarts = 0);

  /// Returns the rank's end of its socket. Replacements take the numbers after the last rank's.
  FileDescriptor connect(std::size_t rank);
  /// Undoes `connect`, as far as it got, for a replacement that could not be started.
  void disconnect(std::size_t rank) { clients_.resize(rank); }

  /// Negative once the rank has gone.
  [[nodiscard]] int descriptor(std::size_t rank) const { return clients_[rank].socket.number(); }
  void serve(std::size_t rank);

  /// The rank's process has ended, so no barrier can be complete any more.
  void drop(std::size_t rank);
  /// The rank has ended, and no further replacement will be started for it.
  void write_off(std::size_t rank) { clients_[rank].is_written_off = true; }

  /// The rank that this one last found dead or gone.
  [[nodiscard]] std::optional<std::size_t> blamed_by(std::size_t rank) const {
    return clients_[rank].blamed;
  }

  [[nodiscard]] bool is_in_job(std::size_t rank) const { return clients_[rank].jobs > 0; }
  /// It has joined, and left again in good order.
  [[nodiscard]] bool has_left(std::size_t rank) const {
    return clients_[rank].has_joined && !is_in_job(rank) && !is_spare(rank);
  }

  /// How far the other ranks have got with the loss of one.
  enum class Recovery : std::uint8_t { none, begun, agreed };
  [[nodiscard]] Recovery recovery_from(std::size_t rank) const;

  /// The longest that any rank has taken from its join or one `agree` or `shrink` to the next.
  [[nodiscard]] std::chrono::milliseconds pace() const { return pace_; }

  /// It is a replacement that no grow has taken in.
  [[nodiscard]] bool is_spare(std::size_t rank) const {
    return rank >= ranks_ && !clients_[rank].is_admitted;
  }
  [[nodiscard]] std::size_t restarts_left() const { return ranks_ + restarts_ - clients_.size(); }

  struct Abort {
    std::size_t rank;
    int status;
  };
  /// An MPI library's request to end the job.
  [[nodiscard]] const std::optional<Abort>& abort() const { return abort_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Client {
    [[nodiscard]] bool is_on_way_out() const;

    FileDescriptor socket;
    std::string unread;
    bool in_barrier = false;
    bool has_joined = false;
    bool is_admitted = false;
    bool has_ended = false;
    bool is_written_off = false;
    Recovery from_death = Recovery::none;
    Recovery from_leave = Recovery::none;
    std::string newest_job;
    /// When it left its newest job, while it is still in others.
    std::optional<Clock::time_point> leaving_since;
    /// The number of joins minus the number of leaves.
    int jobs = 0;
    std::optional<std::size_t> blamed;
  };

  /// What a survivor has said about a process.
  struct Report {
    std::size_t lost;
    Recovery recovery;
    /// Empty if it has died.
    std::string job_left;
  };

  /// A grow that awaits replacements.
  struct Grow {
    std::size_t rank;
    std::string name;
  };

  void read(std::size_t rank);
  /// Handles one line. Returns the reply, or "" if there is none.
  std::string answer(std::size_t rank, const std::string& line);
  /// Handles a command of halyard-run's own that gets no reply. False if it is none.
  bool take_note(std::size_t rank, const std::string& command, const std::string& line);
  void note_loss(Client& witness, const std::string& command, const std::string& line);
  void note_recovery(const Report& report);
  std::string get(const std::string& key) const;
  [[nodiscard]] std::size_t spares() const;
  static void reply(Client& client, const std::string& line);
  void settle_barrier();

  std::size_t ranks_;
  std::size_t restarts_;
  std::vector<Client> clients_;
  std::unordered_map<std::string, std::string> store_;
  std::optional<std::size_t> first_gone_;
  std::optional<Abort> abort_;
  std::deque<Report> reports_;
  std::chrono::milliseconds pace_{};
  /// The oldest gets all replacements, so that two grows do not each hold some and wait for more.
  std::vector<Grow> grows_;
};

}  // namespace halyard::run

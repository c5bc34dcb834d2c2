#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/file_descriptor.hpp"

namespace halyard::run {

/// Serves PMI-1 to the ranks: a store of keys, and a barrier.
class PmiServer {
 public:
  explicit PmiServer(int ranks);

  /// Returns the rank's end of its socket.
  FileDescriptor connect(std::size_t rank);

  /// Negative once the rank has gone.
  [[nodiscard]] int descriptor(std::size_t rank) const { return clients_[rank].socket.number(); }
  void serve(std::size_t rank);

  /// The rank's process has ended, so no barrier can be complete any more.
  void drop(std::size_t rank);

  /// The rank that this one last found dead or gone.
  [[nodiscard]] std::optional<std::size_t> blamed_by(std::size_t rank) const {
    return clients_[rank].blamed;
  }

  [[nodiscard]] bool is_in_job(std::size_t rank) const { return clients_[rank].jobs > 0; }
  /// It has joined, and left again in good order.
  [[nodiscard]] bool has_left(std::size_t rank) const {
    return clients_[rank].has_joined && !is_in_job(rank);
  }

  struct Abort {
    std::size_t rank;
    int status;
  };
  /// An MPI library's request to end the job.
  [[nodiscard]] const std::optional<Abort>& abort() const { return abort_; }

 private:
  struct Client {
    FileDescriptor socket;
    std::string unread;
    bool in_barrier = false;
    bool has_joined = false;
    /// The number of joins minus the number of leaves.
    int jobs = 0;
    std::optional<std::size_t> blamed;
  };

  /// Handles one line. Returns the reply, or "" if there is none.
  std::string answer(std::size_t rank, const std::string& line);
  std::string get(const std::string& key) const;
  static void reply(Client& client, const std::string& line);
  void settle_barrier();

  std::vector<Client> clients_;
  std::unordered_map<std::string, std::string> store_;
  std::optional<std::size_t> first_gone_;
  std::optional<Abort> abort_;
};

}  // namespace halyard::run

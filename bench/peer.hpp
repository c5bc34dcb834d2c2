#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "child_process.hpp"
#include "role.hpp"

namespace bench {

/// The other process, and a socket to it on which each sleeps between blocks.
class Peer {
 public:
  /// In the leader: starts this program again with `arguments` and `--follow DESCRIPTOR`.
  explicit Peer(std::vector<std::string> arguments);
  /// In the follower.
  explicit Peer(int descriptor);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  [[nodiscard]] Role role() const { return follower_ ? Role::leader : Role::follower; }

  void send(std::string_view text) const;
  /// Throws if the other process has gone.
  [[nodiscard]] std::string receive() const;
  /// For a loop that spins on something else: throws if the other process has gone.
  void check_alive() const;

  /// Binds this process to one of the first two CPUs that it may use.
  void bind_to_cpu() const;

 private:
  int socket_ = -1;
  std::optional<ChildProcess> follower_;
};

/// Binds this thread to one of the CPUs that it may use, if that has the index and is not the only
/// one.
bool try_bind_to_cpu(std::size_t index);
/// The same for `count` CPUs, from the index `first` on.
bool try_bind_to_cpus(std::size_t first, std::size_t count);
/// How many CPUs this thread may use.
std::size_t count_cpus();

/// Raises the limit on open files as far as this process may.
void allow_all_descriptors();

}  // namespace bench

#pragma once

#include <algorithm>
#include <cstdint>
#include <halyard/core/error.hpp>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace halyard::job {

/// How the connection to a rank, or the attempt to make one, has ended.
enum class Ending : std::uint8_t {
  left,
  died,
  /// The rank was gone before a connection was open, so it could not say whether it left or died.
  unknown,
  /// The rank lives, but a device fault on either side has broken the connection.
  severed,
  /// This process cannot make connections.
  own_fault,
  /// This process has ended the connection, because one of the two ranks counts as dead.
  given_up,
};

/// What this process knows about each rank of its job. Communicators decide what that means for
/// their operations.
class Membership {
 public:
  struct Death {
    int rank;
    std::string cause;
  };

  explicit Membership(std::size_t ranks) : states_(ranks) {}

  /// Whether every rank is present.
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] bool has_left(int rank) const { return state_of(rank) == State::left; }
  [[nodiscard]] bool is_present(int rank) const { return state_of(rank) == State::present; }

  [[nodiscard]] bool is_dead(int rank) const { return state_of(rank) == State::dead; }

  /// Why a rank became unreachable. No error if it never did.
  [[nodiscard]] error_code loss(int rank) const {
    const auto found = losses_.find(rank);
    return found == losses_.end() ? error_code{} : found->second;
  }

  /// In the order in which they became known.
  [[nodiscard]] const std::vector<Death>& deaths() const { return deaths_; }

  void note_leave(int rank) { advance(rank, State::left); }

  void note_loss(int rank, const error_code& reason) {
    losses_.emplace(rank, reason);
    advance(rank, State::unreachable);
  }

  void note_death(Death death) {
    advance(death.rank, State::dead);
    deaths_.push_back(std::move(death));
  }

 private:
  enum class State : std::uint8_t {
    present,
    /// No message can pass between it and this rank, but it may be alive.
    unreachable,
    /// It left normally, and all that it sent has arrived.
    left,
    dead,
  };

  [[nodiscard]] State state_of(int rank) const { return states_[static_cast<std::size_t>(rank)]; }

  void advance(int rank, State next) {
    is_whole_ = false;
    states_[static_cast<std::size_t>(rank)] = std::max(state_of(rank), next);
  }

  bool is_whole_ = true;
  std::vector<State> states_;
  std::map<int, error_code> losses_;
  std::vector<Death> deaths_;
};

}  // namespace halyard::job

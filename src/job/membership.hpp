#pragma once

#include <cstdint>
#include <halyard/core/error.hpp>
#include <map>
#include <optional>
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

  /// Why a rank became unreachable. No error if it never did.
  [[nodiscard]] error_code loss(int rank) const {
    const auto found = losses_.find(rank);
    return found == losses_.end() ? error_code{} : found->second;
  }

  [[nodiscard]] const std::optional<Death>& first_death() const { return first_death_; }

  void note_leave(int rank) { advance(rank, State::left); }

  void note_loss(int rank, const error_code& reason) {
    losses_.emplace(rank, reason);
    advance(rank, State::unreachable);
  }

  void note_death(Death death) {
    advance(death.rank, State::dead);
    if (!first_death_) first_death_ = std::move(death);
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
    // The rank is checked because it may come from memory that other processes write.
    if (std::cmp_less(static_cast<unsigned>(rank), states_.size()) && state_of(rank) < next)
      states_[static_cast<std::size_t>(rank)] = next;
  }

  bool is_whole_ = true;
  std::vector<State> states_;
  std::map<int, error_code> losses_;
  std::optional<Death> first_death_;
};

}  // namespace halyard::job

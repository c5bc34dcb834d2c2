#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halyard::collective {

/// One rank's side of an agreement that outlasts any number of deaths. It does no I/O, and its
/// messages may arrive in any order.
///
/// The ranks that are not absent form a tree. Reports go up, the root's proposal comes down,
/// acceptances go up, and the commit comes down. Each message has its sender's view of who is
/// absent. A rank whose view grows starts over in the new tree, and reports the latest proposal
/// that it has accepted, which the new root repeats. No rank decides before all have accepted. So
/// even one that decides and then leaves has the same result as the others.
class Agreement {
 public:
  /// In rising order.
  using Ranks = std::vector<int>;

  /// What a rank contributes, and what is decided.
  struct Value {
    /// The bitwise AND over the ranks.
    std::uint64_t flags = UINT64_MAX;
    /// The failures that all of them have acknowledged.
    Ranks acknowledged{};
    /// The word of each rank that gives one, by rank.
    std::vector<std::pair<int, std::uint64_t>> words{};
    /// The ranks that took no part.
    Ranks absent{};

    auto operator<=>(const Value&) const = default;
  };

  struct Vote {
    /// Zero for contributions. Otherwise the value was proposed, in a view with one absent rank
    /// fewer than this.
    std::uint32_t ballot = 0;
    Value value{};

    auto operator<=>(const Vote&) const = default;
  };

  struct Message {
    enum class Kind : std::uint8_t { request, report, proposal, acceptance, commit };

    Kind kind{};
    Ranks absent{};
    /// Of a report or a proposal.
    Vote vote{};

    [[nodiscard]] std::string encode() const;
    /// Nothing unless the bytes are a message of a group of that size.
    static std::optional<Message> decode(std::string_view bytes, int size);

    auto operator<=>(const Message&) const = default;
  };

  using Outgoing = std::vector<std::pair<int, Message>>;

  Agreement(int rank, int size, int children_per_rank = 8)
      : rank_{rank}, size_{size}, children_per_rank_{children_per_rank} {}

  // Each returns the messages to send. A rank waits only for ranks that it has sent one.

  /// Call it once. The other two may come first.
  Outgoing contribute(Value own);
  Outgoing note_absent(const Ranks& ranks);
  Outgoing receive(int from, const Message& message);

  /// Null until it is decided.
  [[nodiscard]] const Value* decision() const {
    return phase_ == Phase::decided ? &accepted_.value : nullptr;
  }
  /// Whether the others go on without this rank, which then gets no decision.
  [[nodiscard]] bool is_excluded() const { return phase_ == Phase::excluded; }
  [[nodiscard]] bool has_contributed() const { return own_.has_value(); }
  /// The ranks from which a message must come next.
  [[nodiscard]] Ranks awaited() const;
  /// The ranks that may be waiting for this one.
  [[nodiscard]] const std::set<int>& correspondents() const { return correspondents_; }

  auto operator<=>(const Agreement&) const = default;

 private:
  enum class Phase : std::uint8_t {
    idle,
    gathering,
    reported,
    proposing,
    accepted,
    decided,
    excluded
  };

  [[nodiscard]] bool is_absent(int rank) const;
  [[nodiscard]] std::int64_t own_place() const;
  [[nodiscard]] int rank_at(std::int64_t place) const;
  [[nodiscard]] bool is_root() const { return own_place() == 0; }
  [[nodiscard]] int parent() const;
  [[nodiscard]] Ranks unheard_children() const;

  void widen_view(const Ranks& absent);
  void take(int from, const Message& message, Outgoing& out);
  void gather(const Vote& vote);
  void advance(Outgoing& out);
  void propose(const Vote& vote, Outgoing& out);
  void decide(Outgoing& out);

  int rank_;
  int size_;
  int children_per_rank_;
  Ranks absent_;
  std::optional<Value> own_;
  Vote accepted_;
  std::set<int> correspondents_;

  // These start afresh in each view.
  Phase phase_ = Phase::idle;
  std::set<int> heard_;
  std::optional<Vote> gathered_;
};

}  // namespace halyard::collective

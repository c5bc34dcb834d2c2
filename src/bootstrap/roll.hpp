#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "bootstrap/exchange.hpp"
#include "bootstrap/fields.hpp"

namespace halyard::bootstrap {

/// Identifies one start of a rank. Each of torchrun's agents counts its own restarts, so counts are
/// comparable only within one agent, or for one rank.
struct Attempt {
  static constexpr int kNoAgent = -1;

  static Attempt read(FieldReader& in) {
    return {in.integer(), in.integer(), in.integer(), in.number<std::uint64_t>()};
  }
  [[nodiscard]] std::string encode() const { return record_of(rank, agent, restarts, process); }

  [[nodiscard]] bool supersedes(const Attempt& other) const {
    return restarts > other.restarts &&
           (rank == other.rank || (agent != kNoAgent && agent == other.agent));
  }

  int rank = 0;
  int agent = kNoAgent;
  int restarts = 0;
  /// A random number that is the same in all calls of one process.
  std::uint64_t process = 0;
};

/// A random number for one call of one process. A process that calls again has another.
using Ticket = std::uint64_t;

/// Who has come to a meeting, and who has gone since. The arrivals count first.
struct Report {
  /// Throws `launcher_failure` if the bytes are damaged, or name a rank that cannot arrive.
  static Report decode(std::string_view bytes, int size);
  [[nodiscard]] std::string encode() const;
  [[nodiscard]] bool is_empty() const { return arrivals.empty() && departures.empty(); }

  std::vector<std::pair<Ticket, Attempt>> arrivals{};
  std::vector<Ticket> departures{};
};

/// Rank 0's list of the processes at a meeting, which decides who is admitted. It does no I/O.
class Roll {
 public:
  struct Refusal {
    Ticket ticket;
    std::string_view reason;
  };

  Roll(const Attempt& own, int size) : own_{own}, size_{size} {}

  void note(const Report& report, Deadline now);

  /// The processes to turn away. The roll is not complete before they have departed, because other
  /// ranks may be connected through them.
  std::vector<Refusal> take_refusals(Deadline now);

  /// A later attempt of rank 0's agent has arrived.
  [[nodiscard]] bool is_superseded() const { return is_superseded_; }

  /// If `can_wait`, it leaves time for the successors of ranks that may be stale.
  [[nodiscard]] bool is_complete(Deadline now, bool can_wait) const;

  /// Such as "rank 1 and 2 more".
  [[nodiscard]] std::string missing() const;

 private:
  /// It wants a rank that another has, whose departure may still be on its way.
  struct Contender {
    Attempt attempt;
    Deadline since;
  };

  void arrive(Ticket ticket, const Attempt& attempt, Deadline now);
  void depart(Ticket ticket, Deadline now);
  [[nodiscard]] bool is_seated(const Attempt& attempt) const;
  void unseat(Ticket ticket);
  void refuse(Ticket ticket, std::string_view reason);

  Attempt own_;
  int size_;
  std::map<Ticket, Attempt> admitted_;
  std::map<int, Ticket> by_rank_;
  /// All that one agent has here have the same count of restarts.
  std::map<int, std::set<Ticket>> by_agent_;
  int with_other_restarts_ = 0;
  std::map<Ticket, Contender> contenders_;
  std::set<Ticket> refused_;
  std::vector<Refusal> refusals_;
  Deadline last_arrival_;
  bool is_superseded_ = false;
};

}  // namespace halyard::bootstrap

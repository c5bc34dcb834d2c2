#pragma once

#include <map>

#include "diagnosis/report.hpp"
#include "diagnosis/words.hpp"

// Finds out from the reports of some of a job's ranks who holds up whom. It does no I/O.
namespace halyard::diagnosis {

enum class State : std::uint8_t {
  // The analysis tells these three apart by the rank's report.
  waiting,
  running,
  idle,
  /// It has not polled for a while.
  silent,
  /// By a signal or a debugger.
  stopped,
  /// It was asked for its report, and has not answered.
  unanswering,
  /// Nothing is known about it.
  unseen,
};

/// What is known about one rank.
struct Sighting {
  /// Null for a rank that polls.
  std::optional<State> state{};
  /// How long it has not polled.
  Duration silence{};
  Report report{};
};

/// By rank.
using Sightings = std::map<int, Sighting>;

struct Diagnosis {
  /// Ranks that do the same.
  struct Group {
    Ranks ranks;
    State state{};
    /// For whom they wait.
    Ranks awaited;
    /// A sentence that starts with the ranks.
    std::string text;
  };

  /// Every sighted rank is in one.
  std::vector<Group> groups;
  /// The ranks that others wait for and that wait for no known rank, and those of the cycles.
  Ranks suspects;
  /// In each, a rank waits for the next, and the last for the first.
  std::vector<std::vector<int>> cycles;
  /// A sentence for each cause. Empty if no rank waits for another.
  std::vector<std::string> findings;
};

/// `unseen` ends a sentence about ranks that have no sighting, after "is" or "are".
Diagnosis diagnose(const Sightings& sightings, std::string_view unseen);

/// The operations that hold the rank up: those that block a thread, if there are any. Of a rank
/// that gets on with other work, only collectives and blocking calls count, and only if they last.
std::vector<const Operation*> waits_of(const Report& report);

/// Whether the report shows that the rank is in the communicator.
bool is_member(const Report& report, CommunicatorId communicator, int rank);

}  // namespace halyard::diagnosis

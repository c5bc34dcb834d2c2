#pragma once

#include <optional>
#include <string>

namespace halyard {

/// This process's place among the ranks of its host.
struct LocalRank {
  int rank = 0;
  /// The number of ranks on the host, or zero if it is not known.
  int size = 0;
  /// Where the rank was found, for messages: a variable's name or "the job".
  std::string source;
};

/// Reads the launcher's variables, or else uses the job joined last. Throws `bad_setting`.
std::optional<LocalRank> local_rank();

/// Records this process's local rank in a job, as the fallback of `local_rank`.
void note_joined_as(int rank, int size);

/// Null if the variable is not set. Throws `bad_setting` unless it is a number from 0 on.
std::optional<int> index_from_environment(const char* variable);

}  // namespace halyard

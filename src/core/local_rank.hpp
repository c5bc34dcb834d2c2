#pragma once

#include <optional>
#include <string>

namespace halyard {

/// This process's place among the ranks of its host.
struct LocalRank {
  int rank = 0;
  /// Zero if it is not known.
  int size = 0;
  /// Who says so, for people.
  std::string source;
};

/// As the launcher's variables tell, or else the job that was joined last. Throws `bad_setting`.
std::optional<LocalRank> local_rank();

void note_joined_as(int rank, int size);

/// Null if the variable is not set. Throws `bad_setting` unless it is a number from 0 on.
std::optional<int> index_from_environment(const char* variable);

}  // namespace halyard

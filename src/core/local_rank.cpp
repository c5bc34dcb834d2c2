#include "core/local_rank.hpp"

#include <array>
#include <atomic>
#include <charconv>
#include <halyard/core/error.hpp>

#include "core/text.hpp"

namespace halyard {
namespace {

struct Variables {
  const char* rank;
  const char* size;
};

// The first match wins, so a launcher that can be started by another is listed before that one.
constexpr std::array<Variables, 5> kLaunchers{
    {{"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
     {"HALYARD_LOCAL_RANK", "HALYARD_LOCAL_SIZE"},
     {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
     {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
     {"SLURM_LOCALID", nullptr}}};

struct Joined {
  int rank;
  int size;
};

constinit std::atomic<Joined> last_joined{Joined{0, 0}};

}  // namespace

std::optional<int> index_from_environment(const char* variable) {
  const std::string text = environment(variable);
  if (text.empty()) return std::nullopt;
  int number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc{} && *rest == '\0' && number >= 0) return number;
  throw system_error{Error::bad_setting,
                     concat(variable, "='", text, "' is not a number from 0 on")};
}

std::optional<LocalRank> local_rank() {
  const Joined in_job = last_joined;
  for (const auto& [rank_variable, size_variable] : kLaunchers) {
    if (const std::optional<int> rank = index_from_environment(rank_variable)) {
      const auto size =
          size_variable == nullptr ? std::nullopt : index_from_environment(size_variable);
      return LocalRank{*rank, size.value_or(in_job.size), rank_variable};
    }
  }
  if (in_job.size == 0) return std::nullopt;
  return LocalRank{in_job.rank, in_job.size, "the job"};
}

void note_joined_as(int rank, int size) { last_joined = Joined{rank, size}; }

}  // namespace halyard

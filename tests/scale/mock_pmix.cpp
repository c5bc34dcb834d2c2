// As much of a PMIx library as Halyard calls, over the simulation's store.

#include <cstring>

#include "scale/board.hpp"

namespace {

struct Process {
  std::array<char, 256> job;
  std::uint32_t rank;
};

struct Value {
  static constexpr std::uint16_t kString = 3;

  std::uint16_t type;
  union {
    char* text;
    std::uintptr_t number;
  };
};

constexpr int kNotFound = -46;

int own_rank = 0;

void count_request() { ++simulation::outcome_of(own_rank).counts.requests; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,concurrency-mt-unsafe,misc-use-internal-linkage):
// PMIx's names, one thread
extern "C" {

int PMIx_Init(Process* self, void* /*info*/, std::size_t /*count*/) {
  const char* const job = std::getenv("PMIX_NAMESPACE");
  const char* const rank = std::getenv("PMIX_RANK");
  if (job == nullptr || rank == nullptr) return kNotFound;
  own_rank = std::stoi(rank);
  count_request();
  std::string_view{job}.copy(self->job.data(), self->job.size() - 1);
  self->rank = static_cast<std::uint32_t>(own_rank);
  return 0;
}

int PMIx_Put(std::uint8_t /*scope*/, const char* key, Value* value) {
  simulation::put(key + ('-' + std::to_string(own_rank)), value->text);
  return 0;
}

int PMIx_Commit() {
  count_request();
  return 0;
}

int PMIx_Fence(const Process* /*ranks*/, std::size_t /*count*/, const void* /*info*/,
               std::size_t /*infos*/) {
  count_request();
  ::pthread_barrier_wait(&simulation::board().fence);
  return 0;
}

int PMIx_Get(const Process* owner, const char* key, const void* /*info*/, std::size_t /*count*/,
             Value** result) {
  count_request();
  const bool is_size = std::string_view{key} == "pmix.job.size";
  const auto text = simulation::get(key + ('-' + std::to_string(owner->rank)));
  if (!is_size && !text) return kNotFound;
  // The real structure is longer.
  Value* const value = *result = static_cast<Value*>(std::calloc(2, sizeof(Value)));
  if (text) {
    value->type = Value::kString;
    value->text = ::strdup(text->c_str());
  } else {
    value->number = static_cast<std::uintptr_t>(simulation::board().ranks);
  }
  return 0;
}

const char* PMIx_Error_string(int /*status*/) { return "not found"; }
}
// NOLINTEND(readability-identifier-naming,concurrency-mt-unsafe,misc-use-internal-linkage)

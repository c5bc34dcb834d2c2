#include "memory/per_process.hpp"

#include <pthread.h>

namespace halyard {
namespace {

constinit std::atomic<std::uint64_t> forks_so_far{0};

// Registered at load time, so that it runs before the program's own handlers.
[[gnu::constructor]] void count_forks() {
  ::pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });
}

}  // namespace

Provenance::Provenance() : forks_{forks_so_far} {}

bool Provenance::is_inherited() const { return forks_ != forks_so_far; }

}  // namespace halyard

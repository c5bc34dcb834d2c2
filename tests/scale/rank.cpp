#include "scale/rank.hpp"

#include <dlfcn.h>
#include <malloc.h>

#include <csignal>

#include "core/explained.hpp"
#include "core/text.hpp"
#include "job/wire_up.hpp"
#include "scale/counting.hpp"
#include "scale/network.hpp"
#include "support/process.hpp"

namespace simulation {
namespace {

using namespace std::chrono_literals;
using halyard::concat;
namespace job = halyard::job;

template <class Value>
void set(const char* variable, const Value& value) {
  ::setenv(variable, concat(value).c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread
}

void set_variables(const Plan& plan, int rank, int pmi_socket, int restarts) {
  if (plan.launcher == "pmi") {
    set("PMI_FD", pmi_socket);
    set("PMI_RANK", rank);
    set("PMI_SIZE", plan.ranks);
  } else if (plan.launcher == "pmix") {
    set("PMIX_NAMESPACE", "simulated");
    set("PMIX_RANK", rank);
  } else {
    set("WORLD_SIZE", plan.ranks);
    set("RANK", rank);
    set("GROUP_RANK", plan.host_of(rank));
    set("TORCHELASTIC_RESTART_COUNT", restarts);
    set("MASTER_ADDR", address_of(0));
    set("MASTER_PORT", 29500);
  }
}

// The first rank of a host asks for the size of the ring in the middle of the wire-up.
job::RingSize ring_size(const std::string& twist) {
  if (twist == "fails") {
    return [](int) -> std::size_t {
      throw halyard::system_error{halyard::Error::out_of_memory, "no room for a ring"};
    };
  }
  if (twist == "dies") return [](int) { return static_cast<std::size_t>(std::raise(SIGKILL)); };
  return [](int) { return std::size_t{4096}; };
}

std::int64_t heap_in_use() {
  // A sanitizer replaces malloc, and keeps its own count.
  if (void* const count = ::dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes"))
    return static_cast<std::int64_t>(reinterpret_cast<std::size_t (*)()>(count)());
  const struct mallinfo2 info = ::mallinfo2();
  return static_cast<std::int64_t>(info.uordblks + info.hblkhd);
}

void check(const Plan& plan, int rank, const job::WireUp& result) {
  EXPECT(result.rank == rank && std::ssize(result.neighbours) == plan.per_host);
  EXPECT(result.ring.data() != nullptr || plan.per_host == 1);
  const std::vector<job::PeerInfo> infos = result.address_book.directory.peer_infos();
  EXPECT(std::ssize(infos) == plan.ranks);
  for (int other = 0; const job::PeerInfo& info : infos) {
    const int host = plan.host_of(other);
    EXPECT(info.node == plan.rank_at(host, 0) && info.cluster == info.node);
    EXPECT(plan.rank_at(host, info.local_rank) == other++);
    EXPECT(std::cmp_equal(info.notices, host));
  }
  Outcome& outcome = outcome_of(rank);
  outcome.secrets_hash = std::hash<std::string>{}(result.secret);
  EXPECT(result.secret.size() >= 32);
  if (plan.hosts() == 1) return;
  outcome.own_port = result.listener.local_address().port();
  const int opposite = plan.opposite(rank);
  if (plan.host_of(opposite) == plan.host_of(rank)) return;
  const auto addresses = result.address_book.contact(opposite).addresses;
  EXPECT(addresses.size() == 1 && addresses[0].host() == address_of(plan.host_of(opposite)));
  outcome.opposites_port = addresses[0].port();
}

}  // namespace

void run_rank(const Plan& plan, int rank, int pmi_socket, int restarts) {
  set_variables(plan, rank, pmi_socket, restarts);
  const int host = plan.host_of(rank);
  const job::Applicant own{.notices = static_cast<std::uint32_t>(host),
                           .world = {},
                           .ring_size = ring_size(host == Plan::kVictim ? plan.twist : ""),
                           .network = {.interfaces = {}, .connect_timeout = 60s}};
  const halyard::bootstrap::Environment variables;
  Outcome& outcome = outcome_of(rank);
  start_counting(outcome.counts, pmi_socket);
  const halyard::error_code error = halyard::attempt([&] {
    std::optional result{job::wire_up(own, variables, halyard::Clock::now() + 500s)};
    check(plan, rank, *result);
    const std::int64_t with_result = heap_in_use();
    result.reset();
    outcome.counts.kept = with_result - heap_in_use();
  });
  outcome.text = {};
  (error ? error.message() : "joined").copy(outcome.text.data(), outcome.text.size() - 1);
  if (error) std::ofstream{"errors", std::ios::app} << concat(restarts, ' ', error.message(), '\n');
}

}  // namespace simulation

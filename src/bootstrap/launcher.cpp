#include "bootstrap/launcher.hpp"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <mutex>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

class Alone final : public Launcher {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  std::vector<std::string> exchange(const std::string& own, Deadline /*deadline*/) override {
    return {own};
  }
};

bool is_set(const char* variable) { return !environment(variable).empty(); }

// Each of them would go on as rank 0 of 1, and compute a wrong result.
void refuse_unreachable_launcher() {
  const auto refuse_unless = [](const char* variable, const char* alone, const char* advice) {
    if (const std::string value = environment(variable); !value.empty() && value != alone) {
      give_up(
          concat(variable, '=', value, " says that this process is one of a job, but ", advice));
    }
  };
  refuse_unless("PMI_PORT", "", "Halyard speaks PMI only through PMI_FD");
  refuse_unless("PMI_SIZE", "1", "PMI_FD is not set");
  refuse_unless("PMI_RANK", "0", "PMI_FD is not set");
  refuse_unless("OMPI_COMM_WORLD_SIZE", "1", "PMIX_NAMESPACE is not set");
  refuse_unless("PMIX_RANK", "0", "PMIX_NAMESPACE is not set");
  refuse_unless("SLURM_STEP_NUM_TASKS", "1", "srun was not given --mpi=pmix or --mpi=pmi2");
  if (is_set("MASTER_ADDR")) refuse_unless("RANK", "0", "WORLD_SIZE is not set");
}

std::unique_ptr<Launcher> find_launcher(Deadline deadline) {
  // torchrun is often started by another launcher, whose variables then reach its children too.
  if (is_set("TORCHELASTIC_RUN_ID")) return meet_at_master(deadline);
  if (is_set("PMI_FD")) return connect_by_pmi(deadline);
  if (is_set("PMIX_NAMESPACE")) return connect_by_pmix();
  if (is_set("WORLD_SIZE")) return meet_at_master(deadline);
  refuse_unreachable_launcher();
  return std::make_unique<Alone>();
}

/// A launcher takes one greeting and one farewell from a process, however often that joins.
struct Session {
  std::timed_mutex mutex;
  std::unique_ptr<Launcher> launcher;
  pid_t owner = 0;
  std::string failure;
};

// Never destroyed, because an abandoned join may still be using it.
Session& session() {
  static Session& only = *new Session;
  return only;
}

void finalize_at_exit() {
  if (session().owner != ::getpid()) return;
  const std::unique_lock lock{session().mutex, std::try_to_lock};
  if (lock && session().failure.empty()) session().launcher->finalize();
}

}  // namespace

void with_launcher(Deadline deadline, const std::function<void(Launcher&)>& use) {
  Session& current = session();
  // On the system's clock, because ThreadSanitizer does not know the other way to wait.
  const std::unique_lock lock{
      current.mutex, std::chrono::system_clock::now() + (deadline - Deadline::clock::now())};
  if (!lock) throw system_error{timed_out(), "an earlier join is still waiting"};
  if (!current.failure.empty()) give_up("an earlier join failed: " + current.failure);
  if (current.launcher == nullptr) {
    current.launcher = find_launcher(deadline);
    current.owner = ::getpid();
    if (std::atexit(finalize_at_exit) != 0) give_up("no room for an exit handler");
  }
  try {
    use(*current.launcher);
  } catch (const system_error& error) {
    if (current.launcher->size() > 1) current.failure = explained(error).message();
    throw;
  }
}

int number_from(const std::string& variable, int least, int most) {
  const std::string text = environment(variable);
  if (text.empty()) give_up(variable + " is not set");
  int number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || *rest != '\0' || number < least || number > most) {
    give_up(concat(variable, "='", text, "' is not a number from ", least, " to ", most));
  }
  return number;
}

void give_up(const std::string& reason) { throw system_error{Error::launcher_failure, reason}; }

}  // namespace halyard::bootstrap

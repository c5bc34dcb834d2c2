#include "tools/run/ranks.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <system_error>

#include "core/text.hpp"
#include "tools/run/family.hpp"
#include "tools/run/placement.hpp"
#include "tools/run/spawn.hpp"

namespace halyard::run {

using namespace std::chrono_literals;

constexpr auto kTimeToObeyASignal = 2s;
// A rank's output may still be on its way through a filter that it has started, such as `tee`.
constexpr auto kTimeToDrain = 2s;

void Ranks::start_all() {
  prepare_to_spawn(plan_.restarts != 0);
  if (!plan_.is_unbound) processors_ = divide_processors(plan_.ranks);
  for (std::size_t rank = 0; std::cmp_less(rank, plan_.ranks); ++rank) start(rank);
}

void Ranks::start(std::size_t place) {
  auto [output, ranks_output] = make_output_channel();
  auto [errors, ranks_errors] = make_pipe();
  const pid_t process =
      spawn({.command = plan_.command,
             .rank = place,
             .ranks = plan_.ranks,
             .replacement = std::max(0, static_cast<int>(ranks_.size()) + 1 - plan_.ranks),
             .processors = processors_.empty() ? nullptr : &processors_[place],
             .pmi = pmi_.connect(ranks_.size()),
             .output = ranks_output,
             .errors = ranks_errors});
  const std::string tag = plan_.tags_output ? concat('[', place, "] ") : "";
  ranks_.push_back({place,
                    process,
                    {std::move(output), output_, patience_with(place), tag},
                    {std::move(errors), errors_, patience_with(place), tag}});
}

// On a terminal, rank 0's unfinished line may be a prompt, or a line that came in two reads.
std::optional<Ranks::Clock::duration> Ranks::patience_with(std::size_t rank) const {
  if (plan_.ranks == 1) return 0s;
  if (rank == 0 && ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0) return 100ms;
  return std::nullopt;
}

void Ranks::wait_and_serve(bool has_deadline) {
  Rank& first = ranks_.front();
  std::vector<pollfd> events;
  for (std::size_t i = 0; i < ranks_.size(); ++i) {
    for (const int descriptor :
         {ranks_[i].output.descriptor(), ranks_[i].errors.descriptor(), pmi_.descriptor(i)}) {
      events.push_back({.fd = descriptor, .events = POLLIN, .revents = 0});
    }
  }
  const timespec a_moment{.tv_sec = 0, .tv_nsec = 50'000'000};
  const bool is_brief =
      has_deadline || is_draining() || first.output.holds_prompt() || first.errors.holds_prompt();
  // Writing unblocks signals too, so after a write a SIGCHLD may have been handled already, and
  // this poll must not sleep.
  const timespec at_once{};
  const timespec* limit = is_brief ? &a_moment : nullptr;
  ::ppoll(events.data(), events.size(), std::exchange(wrote_, false) ? &at_once : limit,
          &open_signal_mask());
  polled_at_ = Clock::now();
  for (std::size_t i = 0; i < ranks_.size(); ++i) {
    if (events[3 * i].revents != 0) ranks_[i].output.pass_on();
    if (events[(3 * i) + 1].revents != 0) ranks_[i].errors.pass_on();
    if ((events[3 * i].revents | events[(3 * i) + 1].revents) != 0)
      ranks_[i].last_output = Clock::now();
    if (events[(3 * i) + 2].revents != 0) pmi_.serve(i);
  }
  first.output.pass_on_prompt();
  first.errors.pass_on_prompt();
}

std::vector<std::size_t> Ranks::reap() {
  std::vector<std::size_t> ended;
  int status = 0;
  pid_t process = 0;
  while ((process = ::waitpid(-1, &status, WNOHANG)) > 0) {
    const auto found = std::ranges::find_if(
        ranks_, [&](const Rank& rank) { return rank.process == process && !rank.ending; });
    if (found == ranks_.end()) continue;  // An orphan of some rank.
    found->ending = status;
    if (!asked_to_end_.contains(process)) found->drains_until = Clock::now() + kTimeToDrain;
    ended.push_back(static_cast<std::size_t>(found - ranks_.begin()));
  }
  has_children_ = process == 0;
  return ended;
}

bool Ranks::is_draining() const {
  return drains_ && std::ranges::any_of(ranks_, [this](const Rank& rank) {
           return polled_at_ < rank.drains_until &&
                  (rank.output.descriptor() >= 0 || rank.errors.descriptor() >= 0);
         });
}

void Ranks::signal_all(int signal) const {
  for (const Rank& rank : ranks_) {
    if (!rank.ending) ::kill(rank.process, signal);
  }
}

// Signals all descendants: a rank may be a script, whose program also needs time to end cleanly.
void Ranks::ask_to_end(int signal, std::span<const std::size_t> spared) {
  for (const pid_t process : descendants(processes_of(spared))) {
    if (!asked_to_end_.insert(process).second) continue;
    ::kill(process, signal);
    ::kill(process, SIGCONT);  // A stopped process could not obey.
    kill_at_ = Clock::now() + kTimeToObeyASignal;
  }
}

void Ranks::kill_if_due(std::span<const std::size_t> spared) {
  if (!kill_at_ || Clock::now() < *kill_at_) return;
  signal_descendants(SIGKILL, processes_of(spared));
  kill_at_.reset();
}

std::vector<pid_t> Ranks::processes_of(std::span<const std::size_t> ranks) const {
  std::vector<pid_t> processes;
  for (const std::size_t rank : ranks) processes.push_back(ranks_[rank].process);
  return processes;
}

bool Ranks::finish() {
  kill_all_descendants();
  for (Rank& rank : ranks_) {
    rank.output.finish();
    rank.errors.finish();
  }
  const int error = output_.write_error();
  if (error != 0) say("cannot write the output: " + std::generic_category().message(error));
  return error == 0;
}

std::string Ranks::name_of(std::size_t rank) const {
  const std::size_t place = ranks_[rank].place;
  return rank == place ? concat("rank ", rank) : concat("rank ", place, "'s replacement");
}

void Ranks::say(const std::string& text) {
  errors_.write(this, "halyard-run: " + text + '\n');
  wrote_ = true;
}

void Ranks::say_about(std::size_t rank, const std::string& text) {
  ranks_[rank].output.catch_up();
  ranks_[rank].errors.catch_up();
  say(concat(name_of(rank), ' ', text));
}

}  // namespace halyard::run

#pragma once

#include <csignal>
#include <functional>
#include <vector>

// Makes sure that no process of a job outlives halyard-run. That takes two processes, as either
// may be killed: both adopt orphans, and each ends all its descendants when the other has gone.
namespace halyard::run {

/// Runs `work` in a child, which hears of the signals that ask this process to end, and of its
/// death, through `ending_signal`. Returns the child's exit status. Meanwhile all descendants stop
/// and continue with this process.
int run_in_guarded_child(const std::function<int()>& work);

/// The signal that asked this process to end, or zero. SIGKILL if the parent has died.
int ending_signal();
/// True if that signal came from the terminal, which sends it to the ranks too.
bool ending_signal_reached_all();

/// SIGUSR1 or SIGUSR2 if one has come since the last call, or zero.
int take_signal_for_ranks();

/// The mask to wait with. The signals above and SIGCHLD are blocked at all other times.
const sigset_t& open_signal_mask();

/// Gives a process that is about to exec the signal settings that halyard-run was started with.
void restore_users_signals();

/// Parents come before their children. Leaves out the `spared` processes and their descendants.
std::vector<pid_t> descendants(const std::vector<pid_t>& spared = {});
void signal_descendants(int signal, const std::vector<pid_t>& spared = {});
void kill_all_descendants();

/// The exit status that a shell would report for a result of `waitpid`.
int shell_status(int wait_status);

}  // namespace halyard::run

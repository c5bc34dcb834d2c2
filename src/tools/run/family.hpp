#pragma once

#include <csignal>
#include <functional>

// Makes sure that no process of a job outlives halyard-run. That takes two processes, as either
// may be killed: both adopt orphans, and each ends all its descendants when the other has gone.
namespace halyard::run {

/// Runs `work` in a child, which hears of the signals that ask this process to end, and of its
/// death, through `ending_signal`. Returns the child's exit status.
int run_in_guarded_child(const std::function<int()>& work);

/// The signal that asked this process to end, or zero.
int ending_signal();

/// Those signals and SIGCHLD come only while a process waits with this mask.
const sigset_t& open_signal_mask();

/// Gives a process that is about to exec the signal settings that halyard-run was started with.
void restore_users_signals();

void kill_all_descendants();

/// As a shell reports the result of `waitpid`.
int shell_status(int wait_status);

}  // namespace halyard::run

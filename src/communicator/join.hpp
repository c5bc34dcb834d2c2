#pragma once

#include <functional>
#include <stop_token>

#include "bootstrap/meeting.hpp"
#include "communicator/state.hpp"

namespace halyard::communicator {

/// Added to a timeout, so that the step that is late, whose error says more, reports first.
inline constexpr std::chrono::milliseconds kSlack{1500};

std::chrono::nanoseconds join_timeout(const messaging::Engine& engine, Timeout given);
bootstrap::Network network_of(const messaging::Engine& engine);

/// Joins the job of a meeting. `request` gets a `Communicator`, and `process_number` is as in
/// `job::Applicant`.
void start_join(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout,
                bootstrap::Meeting meeting, std::optional<int> process_number);

/// Joins a grow (`newcomer.cpp`).
void start_join(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout,
                const bootstrap::Venue& ticket, bool is_replacement);

}  // namespace halyard::communicator

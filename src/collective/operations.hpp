#pragma once

#include <halyard/collective/shared_window.hpp>

// Starts each kind of request, inside the engine's gate. Each may throw `bad_argument` instead.
namespace halyard::collective {

void begin(detail::JoinRequest& request, detail::Completion& completion);
void begin(detail::CollectiveRequest& request, detail::Completion& completion, bool is_awaited);
void begin(detail::SplitRequest& request, detail::Completion& completion);
void begin(detail::RankEndpointRequest& request, detail::Completion& completion);
void begin(detail::TaggedSendRequest& request, detail::Completion& completion);
void begin(detail::TaggedReceiveRequest& request, detail::Completion& completion);
void begin(detail::SendReceiveRequest& request, detail::Completion& completion);
void begin(detail::AllocateRequest& request, detail::Completion& completion);
void begin(detail::LockRequest& request, detail::Completion& completion);

}  // namespace halyard::collective

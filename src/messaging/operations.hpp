#pragma once

#include <halyard/messaging/detail/requests.hpp>
#include <halyard/messaging/endpoint.hpp>

// Starts each kind of request, inside the engine's gate.
namespace halyard::messaging {

void begin(detail::SendRequest& request, detail::Completion& completion);
void begin(detail::CallRequest& request, detail::Completion& completion);
void begin(detail::ReplyRequest& request, detail::Completion& completion);
void begin(detail::ReceiveDataRequest& request, detail::Completion& completion);
void begin(detail::ReceiveRequest& request, detail::Completion& completion);
void begin(detail::FetchRequest& request, detail::Completion& completion);
void begin(detail::WaitRequest& request, detail::Completion& completion);
void begin(detail::DeviceWaitRequest& request, detail::Completion& completion);

}  // namespace halyard::messaging

#include "messaging/tracing.hpp"

#include <boost/core/demangle.hpp>
#include <cstring>
#include <utility>

#include "core/text.hpp"
#include "messaging/handles.hpp"
#include "trace/recorder.hpp"

namespace halyard::messaging {
namespace {

template <class Descriptor>
void outline_payload(const char* name, const Descriptor& descriptor, trace::Event& event) {
  event.name = name;
  event.tag = descriptor.id;
  for (const auto& piece : descriptor.pieces.views()) event.bytes += piece.size();
}

}  // namespace

void outline_message(const Connection& connection, trace::Event::Role role, trace::Event& event) {
  event.role = role;
  event.link = connection.transport();
  event.stream = connection.stream(role == trace::Event::Role::send);
}

void take_route(protocol::ReceiveOperation& receive, trace::Event& event) {
  event.take(std::exchange(receive.route, {}));
  const protocol::Envelope* const taken = receive.envelope;
  if (receive.goal != protocol::ReceiveOperation::Goal::envelope || taken == nullptr) return;
  if (taken->info.protocol() != Protocol::rendezvous) return;
  event.number = taken->serial;
  event.ways = taken->is_pushed ? trace::kPushed : trace::kRendezvous;
}

TracedSubmit::TracedSubmit(Scheduler& scheduler, Request& request, trace::Event& event)
    : scheduler_{scheduler},
      request_{request},
      outer_{std::exchange(scheduler.recorder()->submitting(), &request)},
      is_part_{request.waiter == Request::Waiter::operation} {
  watch_request(request);
  event.request = &request;
  scheduler.recorder()->record(event);
}

TracedSubmit::~TracedSubmit() {
  trace::Recorder& recorder = *scheduler_.recorder();
  if (std::exchange(recorder.submitting(), outer_) != &request_) return;
  if (is_part_) {
    recorder.record({.request = &request_, .kind = trace::Event::Kind::end});
  } else if (request_.test()) {  // Otherwise it is in a batch, which records its end.
    scheduler_.record_end(request_, request_.error, {});
  }
}

const char* name_of_descriptor(const std::type_info& type) {
  const std::string whole = boost::core::demangle(type.name());
  const std::string_view stem = std::string_view{whole}.substr(0, whole.rfind("Descriptor"));
  std::string name;
  for (const char letter : stem.substr(stem.rfind(':') + 1))
    name.append(letter >= 'A' && letter <= 'Z' && !name.empty() ? "_" : "").push_back(letter);
  const char* const kept = ::strdup(lower_case(name).c_str());
  return kept != nullptr ? kept : "operation";
}

}  // namespace halyard::messaging

namespace halyard::detail {

void outline(const SendDescriptor& descriptor, trace::Event& event) {
  messaging::outline_payload("send", descriptor, event);
  messaging::outline_message(messaging::connection_of(*descriptor.target), trace::Event::Role::send,
                             event);
}

void outline(const CallDescriptor& descriptor, trace::Event& event) {
  messaging::outline_payload("call", descriptor, event);
  event.link = messaging::connection_of(*descriptor.target).transport();
}

void outline(const ReceiveDataDescriptor& descriptor, trace::Event& event) {
  messaging::outline_payload("receive", descriptor, event);
}

void outline(const ReceiveDescriptor& descriptor, trace::Event& event) {
  event.name = "receive";
  event.tag = descriptor.id;
}

}  // namespace halyard::detail

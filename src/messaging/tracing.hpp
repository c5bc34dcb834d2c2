#pragma once

#include <halyard/messaging/detail/descriptors.hpp>
#include <typeinfo>

#include "progress/pending.hpp"
#include "protocol/operation.hpp"
#include "trace/event.hpp"

// What the trace says about each kind of operation.
namespace halyard {
namespace messaging {

class Connection;

/// Fills in the link, and the stream that joins a send to its receive.
void outline_message(const Connection& connection, trace::Event::Role role, trace::Event& event);

/// Fills in the way that a finished receive's payload took, and clears that for the next.
void take_route(protocol::ReceiveOperation& receive, trace::Event& event);

/// Records the start of an operation, and its end too if that comes within `submit`.
class TracedSubmit {
 public:
  TracedSubmit(Scheduler& scheduler, Request& request, trace::Event& event);
  TracedSubmit(const TracedSubmit&) = delete;
  TracedSubmit& operator=(const TracedSubmit&) = delete;
  ~TracedSubmit();

 private:
  Scheduler& scheduler_;
  Request& request_;
  const void* outer_;
  /// The request may then be gone as soon as it is done.
  bool is_part_;
};

/// Makes "region_flush" of `RegionFlushDescriptor`. The text is never freed.
const char* name_of_descriptor(const std::type_info& type);

}  // namespace messaging

namespace detail {

struct CollectiveDescriptor;
struct TaggedSendDescriptor;
struct TaggedReceiveDescriptor;
struct TransferDescriptor;

// Each describes an operation that is about to start. Its arguments have not been checked.
void outline(const SendDescriptor& descriptor, trace::Event& event);
void outline(const CallDescriptor& descriptor, trace::Event& event);
void outline(const ReceiveDataDescriptor& descriptor, trace::Event& event);
void outline(const ReceiveDescriptor& descriptor, trace::Event& event);
void outline(const TransferDescriptor& descriptor, trace::Event& event);
void outline(const CollectiveDescriptor& descriptor, trace::Event& event);
void outline(const TaggedSendDescriptor& descriptor, trace::Event& event);
void outline(const TaggedReceiveDescriptor& descriptor, trace::Event& event);

template <class Descriptor>
void outline(const Descriptor& /*descriptor*/, trace::Event& event) {
  static const char* const name = messaging::name_of_descriptor(typeid(Descriptor));
  event.name = name;
}

}  // namespace detail
}  // namespace halyard

#pragma once

#include <halyard/collective/communicator.hpp>

namespace halyard::detail {

/// A send and a receive as one polled request. Each half runs to its own end, except that a send
/// which fails for another reason than a death withdraws an unmatched receive.
struct HALYARD_API ExchangeDescriptor {
  using Result = Status;

  Object* target = nullptr;
  TaggedSendDescriptor send;
  TaggedReceiveDescriptor receive;
  /// It is no error if the destination has left.
  bool may_be_dropped = false;
};

void submit(ExchangeDescriptor& descriptor, Request& request);

}  // namespace halyard::detail

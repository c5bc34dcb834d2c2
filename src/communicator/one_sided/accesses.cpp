// Checks an access, and takes it along its part's path.

#include <mutex>
#include <utility>

#include "collective/arguments.hpp"
#include "communicator/one_sided/kernel_access.hpp"
#include "communicator/one_sided/window.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator::one_sided {
namespace {

void check_operands(const Access& access, detail::CustomCombine custom) {
  const Update& update = access.update;
  require_host_memory(access.input, "the input");
  require_host_memory(access.output, "the output");
  require_host_memory(access.expected, "the expected value");
  if ((update.has_input() && access.input.size() != access.size()) ||
      (update.verb == Verb::compare_swap && access.expected.size() != access.size()))
    collective::refuse("the buffers of the access differ in size");
  if (update.verb != Verb::compare_swap && overlap(access.input, access.output))
    collective::refuse("the operand and the buffer for the earlier values overlap");
  if (!is_well_formed(update, access.size()))
    collective::refuse("a swap takes one element, and an element has at most 255 bytes");
  if (!is_defined(update, custom)) {
    collective::refuse("the operator ",
                       collective::Reducer::name_of(static_cast<std::uint8_t>(update.op)),
                       " does not apply to ", collective::name_of(update.type));
  }
}

// Only its owner knows what is attached to a part.
bool lies_within(const Access& access, const WindowPart& part, const AttachedPieces* attached) {
  if (attached != nullptr && part.path == WindowPart::Path::messages) return true;
  for (RunCursor cursor{access}; !cursor.is_at_end();) {
    const Extent run = cursor.take();
    if (attached != nullptr ? !attached->cover(run) : !run.lies_within(part.size)) return false;
  }
  return true;
}

void access_in_memory(const WindowPart& part, const Access& access, detail::CustomCombine custom) {
  std::unique_lock updating{part.control->updating, std::defer_lock};
  if (access.update.is_atomic()) updating.lock();
  for (RunCursor cursor{access}; !cursor.is_at_end();) {
    const Operands operands = operands_of(access, cursor.position());
    const Extent run = cursor.take();
    apply(access.update, custom, {place_in(part, run.offset), run.size}, operands);
  }
}

void start_access(Window& window, Access& access, Request& request) {
  messaging::Engine& engine = window.engine();
  const int rank = access.rank;
  WindowPart& part = window.checked_part(rank);
  check_operands(access, window.custom());
  if (!lies_within(access, part, window.attached()))
    return engine.complete(request, window.failure_of(rank, Refusal::out_of_bounds));
  if (const error_code obstacle = window.obstacle(rank); obstacle || access.size() == 0)
    return engine.complete(request, obstacle);
  if (part.path == WindowPart::Path::messages)
    return window.queue_for(rank).start(std::move(access), request);
  engine.loop().note_bytes(access.size());
  if (part.path == WindowPart::Path::memory) {
    access_in_memory(part, access, window.custom());
    return engine.complete(request);
  }
  PartControl& own = *window.part(window.group().rank()).control;
  const error_code error = access_by_kernel(part, own, access, window.custom());
  engine.complete(request, error ? window.failure_of(rank, error) : error);
}

}  // namespace
}  // namespace halyard::communicator::one_sided

namespace halyard::detail {

void submit(WindowAccessDescriptor& descriptor, Request& request) {
  communicator::one_sided::start_access(communicator::one_sided::window_of(*descriptor.target),
                                        descriptor, request);
}

std::string describe(const WindowAccessDescriptor& descriptor) {
  return concat("access to the window of rank ", descriptor.rank);
}

HALYARD_INSTANTIATE_POLLED(WindowAccessDescriptor);

}  // namespace halyard::detail

// Queues, events and kernels, and copies between memory of any kinds.

#include <halyard/memory/buffer.hpp>
#include <halyard/memory/queue.hpp>
#include <utility>

#include "core/text.hpp"
#include "device/stream.hpp"
#include "memory/copy.hpp"
#include "memory/cuda/device_wide.hpp"
#include "memory/measure.hpp"

namespace halyard {
namespace {

template <class Object>
std::shared_ptr<Object> unowned(Object* object) {
  return {std::shared_ptr<void>{}, object};
}

template <class Object>
std::shared_ptr<Object> owned(Object* object, Device device, cuda::Result (*destroy)(Object*)) {
  return {object, [device, destroy](Object* last) { cuda::release(device.id(), destroy, last); }};
}

/// Throws if the copy is invalid. Returns false if there is nothing to copy.
bool check_copy(MutableView to, ConstView from) {
  require_usable(to, "the target");
  require_usable(from, "the source");
  if (to.size() < from.size()) {
    throw system_error{Error::bad_argument,
                       concat("a copy of ", from.size(), " bytes has a target of ", to.size())};
  }
  if (from.empty() || to.data() == from.data()) return false;
  if (!overlap(to.subview(0, from.size()), from)) return true;
  throw system_error{Error::bad_argument, "the source and the target of a copy overlap"};
}

}  // namespace

void copy(MutableView to, ConstView from) {
  if (!check_copy(to, from)) return;
  if (!is_on_device(to) && !is_on_device(from)) {
    copy_bytes(to.data(), from.data(), from.size());
    return;
  }
  cuda::OwnStream stream{Device::of(is_on_device(to) ? to : from).id()};
  stream.copy(to.data(), from.data(), from.size());
  stream.wait();
}

Event::Event(std::shared_ptr<CUevent_st> event, Device device)
    : event_{std::move(event)}, device_{device} {}

Event Event::wrap(CUevent_st* event, Device device) {
  if (event == nullptr) throw system_error{Error::bad_argument, "the event is null"};
  return {unowned(event), device};
}

bool Event::has_happened() const {
  const cuda::Scope scope{device_.id()};
  return cuda::is_done(cuda::driver().event_query(native_handle()));
}

void Event::synchronize() const {
  const cuda::Scope scope{device_.id()};
  cuda::check(cuda::driver().event_synchronize(native_handle()), "waiting for an event");
}

Kernel::Kernel(const void* image, const std::string& name, Device device) {
  if (image == nullptr)
    throw system_error{Error::bad_argument, "the image of " + name + " is null"};
  const cuda::Functions& driver = cuda::driver();
  const cuda::Scope scope{device.id()};
  cuda::Module loaded = nullptr;
  cuda::check(driver.module_load(&loaded, image), "loading the module of " + name);
  const std::shared_ptr<void> module{
      loaded, [device](cuda::Module last) {
        cuda::post_device_wide(
            [=] { cuda::release(device.id(), cuda::driver().module_unload, last); });
      }};
  CUfunc_st* function = nullptr;
  cuda::check(driver.module_function(&function, loaded, name.c_str()), "finding " + name);
  function_ = {module, function};
}

Queue::Queue(std::shared_ptr<CUstream_st> stream, Device device)
    : stream_{std::move(stream)}, device_{device} {}

Queue detail::QueueAccess::with_priority(Device device, int priority) {
  const cuda::Scope scope{device.id()};
  cuda::Stream stream = nullptr;
  cuda::check(cuda::driver().stream_create(&stream, cuda::kNonBlockingStream, priority),
              "making a stream");
  return {owned(stream, device, cuda::driver().stream_destroy), device};
}

Queue::Queue(Device device) : Queue{detail::QueueAccess::with_priority(device, 0)} {}

Queue Queue::wrap(CUstream_st* stream, Device device) { return {unowned(stream), device}; }

void Queue::copy(MutableView to, ConstView from) const {
  const cuda::Scope scope{device_.id()};
  if (!check_copy(to, from)) return;
  cuda::check(cuda::driver().copy(to.data(), from.data(), from.size(), native_handle()),
              "queuing a copy");
}

void Queue::launch_with(const Kernel& kernel, const Grid& grid, void** arguments) const {
  const cuda::Scope scope{device_.id()};
  cuda::check(cuda::driver().launch(kernel.native_handle(), grid.blocks.x, grid.blocks.y,
                                    grid.blocks.z, grid.threads.x, grid.threads.y, grid.threads.z,
                                    grid.shared_bytes, native_handle(), arguments, nullptr),
              "launching a kernel");
}

Event Queue::record() const {
  const cuda::Scope scope{device_.id()};
  CUevent_st* made = nullptr;
  cuda::check(cuda::driver().event_create(&made, cuda::kEventWithoutTiming), "making an event");
  const Event event{owned(made, device_, cuda::driver().event_destroy), device_};
  cuda::check(cuda::driver().event_record(made, native_handle()), "recording an event");
  return event;
}

void Queue::wait_for(const Event& event) const {
  const cuda::Scope scope{device_.id()};
  cuda::check(cuda::driver().stream_wait(native_handle(), event.native_handle(), 0),
              "making a queue wait for an event");
}

void Queue::synchronize() const {
  const cuda::Scope scope{device_.id()};
  cuda::check(cuda::driver().stream_synchronize(native_handle()), "waiting for a queue");
}

}  // namespace halyard

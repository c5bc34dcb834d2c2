#include "device/stream.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "core/explained.hpp"
#include "memory/per_process.hpp"

namespace halyard::cuda {
namespace {

struct Spares {
  std::mutex mutex;
  std::map<int, std::vector<Queue>> by_device;
};

Spares& spares() { return per_process<Spares>(); }

Queue take_spare(int device) {
  const std::scoped_lock lock{spares().mutex};
  std::vector<Queue>& queues = spares().by_device[device];
  if (queues.empty()) return Queue{Device{device}};
  const Queue last = queues.back();
  queues.pop_back();
  return last;
}

}  // namespace

OwnStream::OwnStream(int device) : queue_{take_spare(device)} {}

OwnStream::~OwnStream() {
  // A stream that has failed is not kept.
  [[maybe_unused]] const error_code error = attempt([&] {
    wait();
    const std::scoped_lock lock{spares().mutex};
    spares().by_device[queue_.device().id()].push_back(queue_);
  });
}

void OwnStream::copy(void* to, const void* from, std::size_t size) {
  const Scope scope{queue_.device().id()};
  check(driver().copy(to, from, size, queue().native_handle()), "copying to or from a device");
}

void OwnStream::zero(void* to, std::size_t size) {
  const Scope scope{queue_.device().id()};
  check(driver().fill(to, 0, size, queue().native_handle()), "clearing device memory");
}

bool OwnStream::is_idle() {
  if (!busy_) return true;
  const Scope scope{queue_.device().id()};
  busy_ = !is_done(driver().stream_query(queue_.native_handle()));
  return !busy_;
}

void OwnStream::wait() {
  if (!busy_) return;
  queue_.synchronize();
  busy_ = false;
}

error_code fault_of(int device) {
  const error_code error = attempt([&] {
    OwnStream stream{device};
    std::ignore = stream.queue();
    stream.is_idle();
  });
  return error == Error::device_failure ? error : error_code{};
}

}  // namespace halyard::cuda

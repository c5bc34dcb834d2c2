// Streams and events, whose work is put off for as long as a real device might.

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "stand_in/state.hpp"

namespace stand_in {
namespace {

struct Stream {
  int device = 0;
  std::deque<std::function<bool()>> work;
  std::uint64_t started = 0;
  std::uint64_t done = 0;
  bool asked = false;
  bool is_blocking = false;
};

/// The end of a stream's work at some time.
struct Point {
  std::shared_ptr<Stream> stream;
  std::uint64_t count = 0;
};

struct Event {
  Point point;
  bool asked = false;
};

// A stream that was destroyed stays until its work is done. Null is the default stream.
struct Streams {
  std::map<CUstream, std::shared_ptr<Stream>> by_handle{{nullptr, std::make_shared<Stream>()}};
  std::vector<std::shared_ptr<Stream>> destroyed;
  Point last_blocking_copy;
  bool is_stalled = false;
  /// The writes that the host may be polling for, which therefore run with nobody waiting.
  std::vector<Point> writes;
};

Streams& streams() {
  static Streams& only = *new Streams;
  return only;
}

Point end_of(CUstream handle) {
  const std::shared_ptr<Stream>& stream = streams().by_handle.at(handle);
  return {stream, stream->started};
}

bool run_to(const Point& point) {
  if (point.stream == nullptr) return true;
  Stream& stream = *point.stream;
  for (; stream.done < point.count; ++stream.done) {
    if (obstacle() != CUDA_ERROR_ILLEGAL_ADDRESS && !stream.work.front()()) return false;
    stream.work.pop_front();
  }
  return true;
}

CUresult outcome() { return obstacle() == CUDA_ERROR_ILLEGAL_ADDRESS ? obstacle() : CUDA_SUCCESS; }

CUresult query(const Point& point, bool& asked) {
  if (point.stream == nullptr || point.stream->done >= point.count) return outcome();
  if (streams().is_stalled || !std::exchange(asked, true) || !run_to(point))
    return CUDA_ERROR_NOT_READY;
  return outcome();
}

CUresult wait_for(const Point& point, Lock& lock) {
  while (!run_to(point)) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds{200});
    lock.lock();
  }
  return outcome();
}

void push(Stream& stream, std::function<bool()> work) {
  stream.work.push_back(std::move(work));
  ++stream.started;
  stream.asked = false;
}

void make_wait(Stream& stream, const Point& point) {
  if (point.stream->done < point.count) push(stream, [point] { return run_to(point); });
}

// The default stream and the blocking ones wait for each other's earlier work.
void order_with_default_stream(CUstream handle) {
  Stream& stream = *streams().by_handle.at(handle);
  if (stream.is_blocking) make_wait(stream, end_of(nullptr));
  if (handle != nullptr) return;
  for (const auto& [other, its_state] : streams().by_handle) {
    if (its_state->is_blocking) make_wait(stream, end_of(other));
  }
}

void run_writes() {
  for (bool is_done = false; !is_done;) {
    std::this_thread::sleep_for(std::chrono::microseconds{100});
    const Lock lock{mutex()};
    std::erase_if(streams().writes, run_to);
    is_done = streams().writes.empty();
  }
}

Event& event_of(CUevent handle) { return *reinterpret_cast<Event*>(handle); }

}  // namespace

int device_of(CUstream stream) {
  return stream == nullptr ? current_device() : streams().by_handle.at(stream)->device;
}

CUresult enqueue(CUstream handle, std::function<bool()> work) {
  if (obstacle() != CUDA_SUCCESS) return obstacle();
  if (is_capturing(handle)) return CUDA_SUCCESS;
  order_with_default_stream(handle);
  push(*streams().by_handle.at(handle), std::move(work));
  return CUDA_SUCCESS;
}

bool is_blocking(CUstream stream) { return streams().by_handle.at(stream)->is_blocking; }

void wait_for_all_streams(Lock& lock) {
  std::vector<Point> ends;
  for (const auto& [handle, stream] : streams().by_handle)
    ends.push_back({stream, stream->started});
  for (const auto& stream : streams().destroyed) ends.push_back({stream, stream->started});
  for (const Point& end : ends) wait_for(end, lock);
}

void wait_for_blocking_copies(Lock& lock) { wait_for(Point{streams().last_blocking_copy}, lock); }

CUresult end_blocking_copy(CUdeviceptr target) {
  Lock lock{mutex()};
  streams().last_blocking_copy = end_of(nullptr);
  if (has_synchronous_copies(target)) wait_for_blocking_copies(lock);
  return outcome();
}

}  // namespace stand_in

using namespace stand_in;

extern "C" void stand_in_stall(bool is_on) {
  const Lock lock{mutex()};
  streams().is_stalled = is_on;
}

CUresult cuCtxSynchronize() {
  Lock lock{mutex()};
  if (const CUresult refusal = refusal_to_wait_for_all()) return refusal;
  wait_for_all_streams(lock);
  return outcome();
}

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int /*priority*/) {
  return cuStreamCreate(handle, flags);
}

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  const Lock lock{mutex()};
  if (obstacle() != CUDA_SUCCESS) return obstacle();
  const auto stream = std::make_shared<Stream>();
  stream->device = current_device();
  stream->is_blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  *handle = reinterpret_cast<CUstream>(stream.get());
  streams().by_handle[*handle] = stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
  const Lock lock{mutex()};
  const auto entry = streams().by_handle.extract(handle);
  if (entry.empty()) return CUDA_ERROR_INVALID_HANDLE;
  std::erase_if(streams().destroyed, [](const auto& stream) { return stream->work.empty(); });
  streams().destroyed.push_back(entry.mapped());
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle) {
  const Lock lock{mutex()};
  if (const CUresult refusal = refusal_to_wait_for(handle)) return refusal;
  const Point end = end_of(handle);
  return query(end, end.stream->asked);
}

CUresult cuStreamSynchronize(CUstream handle) {
  Lock lock{mutex()};
  if (const CUresult refusal = refusal_to_wait_for(handle)) return refusal;
  order_with_default_stream(handle);
  count("waits");
  return wait_for(end_of(handle), lock);
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned /*flags*/) {
  const Lock lock{mutex()};
  return enqueue(handle, [point = event_of(event).point] { return run_to(point); });
}

CUresult cuStreamWaitValue32(CUstream handle, CUdeviceptr address, cuuint32_t value,
                             unsigned /*flags*/) {
  const Lock lock{mutex()};
  const auto* word = reinterpret_cast<const cuuint32_t*>(reach(address, sizeof value));
  return enqueue(handle, [=] {
    return static_cast<std::int32_t>(__atomic_load_n(word, __ATOMIC_ACQUIRE) - value) >= 0;
  });
}

CUresult cuStreamWriteValue32(CUstream handle, CUdeviceptr address, cuuint32_t value,
                              unsigned /*flags*/) {
  const Lock lock{mutex()};
  auto* word = reinterpret_cast<cuuint32_t*>(reach(address, sizeof value));
  const CUresult result = enqueue(handle, [=] {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    return true;
  });
  if (streams().writes.empty()) std::thread{run_writes}.detach();
  streams().writes.push_back(end_of(handle));
  return result;
}

// A callback too makes work run with nobody waiting.
CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* argument,
                             unsigned /*flags*/) {
  const Lock lock{mutex()};
  if (obstacle() == CUDA_ERROR_ILLEGAL_ADDRESS) return obstacle();
  std::thread{[=, end = end_of(handle)] {
    Lock own{mutex(), std::defer_lock};
    do {
      if (own) own.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds{200});
      own.lock();
    } while (streams().is_stalled);
    callback(handle, wait_for(end, own), argument);
    count("callbacks");
  }}.detach();
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* handle, unsigned /*flags*/) {
  const Lock lock{mutex()};
  if (obstacle() == CUDA_SUCCESS) *handle = reinterpret_cast<CUevent>(new Event);
  return obstacle();
}

CUresult cuEventDestroy(CUevent handle) {
  const Lock lock{mutex()};
  delete &event_of(handle);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  const Lock lock{mutex()};
  order_with_default_stream(stream);
  event_of(handle) = {end_of(stream)};
  const CUresult result = outcome();
  count("records");
  return result;
}

CUresult cuEventQuery(CUevent handle) {
  const Lock lock{mutex()};
  if (const CUresult refusal = refusal_of_unsafe_call()) return refusal;
  return query(event_of(handle).point, event_of(handle).asked);
}

CUresult cuEventSynchronize(CUevent handle) {
  Lock lock{mutex()};
  if (const CUresult refusal = refusal_of_unsafe_call()) return refusal;
  return wait_for(Point{event_of(handle).point}, lock);
}

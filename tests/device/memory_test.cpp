// Buffers, queues and events.

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/steady_timer.hpp>
#include <halyard/dlpack.hpp>

#include "device/gpu.hpp"

namespace test {
namespace {

TEST_CASE("Every kind is detected and is copied to every other") {
  const Data data = pattern(300'001);
  const Queue queue;
  for (const MemoryKind from : halyard::memory_kinds) {
    const Buffer source = buffer_of(from, data);
    CHECK(halyard::wrap(source.subview(9).data(), 1).kind() == from);
    CHECK(thrown_by([&] { return source.as_span(); }).code ==
          (from == MemoryKind::device ? Error::wrong_memory_kind : error_code{}));
    for (const MemoryKind to : halyard::memory_kinds) {
      CAPTURE(to_string(from), to_string(to));
      Buffer now = buffer_of(to, Data(data.size()));
      Buffer later = buffer_of(to, Data(data.size()));
      halyard::copy(now, source);
      queue.copy(later, source);
      queue.synchronize();
      CHECK((bytes_of(now) == data && bytes_of(later) == data));
    }
  }
}

TEST_CASE("Memory that is not what it is said to be is refused before it is touched") {
  Buffer device = own_device_memory(4096);
  Data host(4096);
  Loopback both;
  halyard::Communicator world = halyard::join(both.worker);
  const Queue queue;
  const std::vector<std::pair<MutableView, error_code>> lies{
      {{device.data(), 8}, Error::wrong_memory_kind},
      {{device.data(), 4096, MemoryKind::pinned}, Error::wrong_memory_kind},
      {{device.data(), 4096, MemoryKind::managed}, Error::wrong_memory_kind},
      {{host.data(), 4096, MemoryKind::device}, Error::wrong_memory_kind},
      {{device.data(), 1U << 30U, MemoryKind::device}, Error::bad_argument}};
  both.peer.send_data(1, pattern(8));
  for (const auto& lie : lies) {
    const MutableView view = lie.first;
    const error_code for_pieces =
        lie.second == Error::bad_argument ? Error::invalid_piece : lie.second;
    CHECK(thrown_by([&] { halyard::wrap(view.data(), view.size(), view.kind()); }).code ==
          lie.second);
    CHECK(thrown_by([&] { halyard::copy(view, pattern(8)); }).code == lie.second);
    CHECK(thrown_by([&] { queue.copy(view, pattern(8)); }).code == lie.second);
    CHECK(thrown_by([&] { world.broadcast(view, 0); }).code == lie.second);
    CHECK(thrown_by([&] { world.send(view, 0, 0); }).code == lie.second);
    CHECK(thrown_by([&] { both.peer.send_data(1, view); }).code == for_pieces);
    CHECK(thrown_by([&] { both.peer.send_data(1, {host, view}); }).code == for_pieces);
    CHECK(thrown_by([&] { both.other.receive_data(1, view); }).code == for_pieces);
  }
  for (const ConstView header : {ConstView{device}, ConstView{device.data(), 8}}) {
    CHECK(thrown_by([&] { both.peer.send_data(1, {}, {.header = header}); }).code ==
          Error::wrong_memory_kind);
  }
  both.other.receive_data(1, device);
  CHECK(bytes_of(device.subview(0, 8)) == pattern(8));
}

TEST_CASE("A device with no memory left says so and works on") {
  const Thrown thrown = thrown_by([] { return Buffer{MemoryKind::device, 1ULL << 44U}; });
  CHECK(thrown.code == Error::out_of_memory);
  CHECK(contains(thrown.what, "17592186044416 bytes of device memory"));
  CHECK(bytes_of(buffer_of(MemoryKind::device, pattern(99))) == pattern(99));
}

TEST_CASE("Buffers come from pools and leave the thread's context alone", "[stand-in]") {
  Process alone{[](const Line& /*parent*/, const Arguments& /*arguments*/) {
    for (int round = 0; round < 50; ++round) {
      const std::array all{Buffer{MemoryKind::device, 100}, Buffer{MemoryKind::device, 5000},
                           Buffer{MemoryKind::device, 30 << 20}, Buffer{MemoryKind::pinned, 100}};
    }
    EXPECT(stand_in_count("allocations") == 3);
    EXPECT(Device::of(Buffer{MemoryKind::device, 1, Device{1}}) == Device{1});
    CUcontext current = nullptr;
    DRIVER(cuCtxGetCurrent, &current);
    EXPECT(current == nullptr);
  }};
  CHECK(alone.succeeded());
}

TEST_CASE("Device memory goes through DLPack with its device") {
  auto* tensor = halyard::to_dlpack<DLManagedTensorVersioned>(
      buffer_of(MemoryKind::device, pattern(64)), halyard::element_type_of<halyard::BFloat16>);
  CHECK(tensor->dl_tensor.device.device_type == kDLCUDA);
  CHECK(tensor->dl_tensor.device.device_id == Device{}.id());
  CHECK(tensor->dl_tensor.shape[0] == 32);
  tensor->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  CHECK(contains(thrown_by([&] { halyard::from_dlpack(tensor); }).what, "read-only"));
  tensor->flags = 0;
  const Buffer back = halyard::from_dlpack(tensor);
  CHECK((back.kind() == MemoryKind::device && bytes_of(back) == pattern(64)));
}

TEST_CASE("A send is ordered after a queue's work while the loop turns") {
  Loopback both;
  const Data data = pattern(100'000);
  const Buffer source = buffer_of(MemoryKind::pinned, data);
  Buffer device = buffer_of(MemoryKind::device, Data(data.size()));
  Device{}.make_current();
  CUstream stream = nullptr;
  DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  {
    const Queue users = Queue::wrap(stream);
    const Queue ours;
    Brake brake{users};
    users.copy(device, source);
    const halyard::Event copied = users.record();
    ours.wait_for(copied);

    Outcome send;
    Data received(data.size());
    both.worker.async_after(ours, both.peer.async_send_data(1, device), send.handler());
    both.other.async_receive_data(1, received, must_succeed);
    asio::steady_timer timer{both.io, 50ms};
    timer.async_wait([&](const error_code&) {
      CHECK((send.calls == 0 && !copied.has_happened()));
      brake.release();
    });
    both.run();
    CHECK((send.is({}) && copied.has_happened() && received == data));

    Buffer back = buffer_of(MemoryKind::pinned, Data(data.size()));
    users.copy(back, device);
    users.record().synchronize();
    CHECK(bytes_of(back) == data);
  }
  DRIVER(cuStreamDestroy_v2, stream);
}

TEST_CASE("A wait for a device times out and is cancelled like any other") {
  std::optional<Loopback> both{std::in_place};
  const Queue queue;
  Brake brake{queue};
  error_code error;
  both->worker.wait(queue, {.timeout = 20ms}, error);
  CHECK(error == asio::error::timed_out);

  asio::cancellation_signal signal;
  Outcome cancelled;
  Data data(8);
  both->worker.async_after(queue, both->other.async_receive_data(1, data),
                           asio::bind_cancellation_slot(signal.slot(), cancelled.handler()));
  both->run_for(5ms);
  signal.emit(asio::cancellation_type::total);
  both->run();
  CHECK(cancelled.is(asio::error::operation_aborted));

  Outcome orphaned;
  both->worker.async_wait(queue.record(), orphaned.handler());
  both->run_for(5ms);
  {
    const halyard::Worker last = std::move(both->worker);
  }
  both->run();
  CHECK(orphaned.is(asio::error::operation_aborted));
  both.reset();
  brake.release();  // The wake-ups find no worker.
  queue.synchronize();
}

TEST_CASE("An operation whose object goes while it waits for a queue is aborted") {
  Loopback both;
  halyard::Communicator world = halyard::join(both.worker);
  const Queue queue;
  Brake brake{queue};
  Outcome send;
  Outcome barrier;
  both.worker.async_after(queue, both.peer.async_send_data(1, {}), send.handler());
  both.worker.async_after(queue, world.async_barrier(), barrier.handler());
  both.peer = {};
  world = {};
  brake.release();
  both.run();
  CHECK((send.is(asio::error::operation_aborted) && barrier.is(asio::error::operation_aborted)));
}

TEST_CASE("A wait for the program's event ends though that is recorded again") {
  Side side{{}};
  const Queue queue;
  CUevent event = nullptr;
  Brake first{queue};
  DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  DRIVER(cuEventRecord, event, queue.native_handle());
  Outcome wait;
  side.worker.async_wait(halyard::Event::wrap(event), wait.handler());
  side.run_for(20ms);
  const Brake second{queue};
  DRIVER(cuEventRecord, event, queue.native_handle());
  first.release();
  side.run();
  CHECK(wait.is({}));
  DRIVER(cuEventDestroy_v2, event);
}

TEST_CASE("A worker sleeps while a device works and wakes when that fails", "[stand-in]") {
  Process alone{[](const Line& /*parent*/, const Arguments& /*arguments*/) {
    Side side{{}};
    const Queue queue;
    const Brake brake{queue};
    Outcome wait;
    side.worker.async_wait(queue, wait.handler());
    side.run_for(20ms);
    side.io.restart();
    EXPECT(side.io.run_for(100ms) < 5);
    make_device_fault();
    side.run();
    EXPECT(wait.is(Error::device_failure));
    EXPECT(contains(wait.error.message(), "CUDA_ERROR_ILLEGAL_ADDRESS"));
  }};
  CHECK(alone.succeeded());
}

}  // namespace
}  // namespace test

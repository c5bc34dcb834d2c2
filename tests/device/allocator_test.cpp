// Device memory as programs and their frameworks allocate, fill and free it.

#include <sys/mman.h>

#include <halyard/dlpack.hpp>

#include "device/gpu.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

constexpr std::size_t kSeveralMappings = (std::size_t{5} << 20U) + 3;

void upload_as_the_program(MutableView to, const Data& data) {
  DRIVER(cuMemcpyHtoD_v2, address_of(to), data.data(), data.size());
}

TEST_CASE("A send has the bytes of the program's last copy and a receive outlasts its last fill") {
  const Fabric fabric = EACH_LINK;
  const Allocator allocator = EACH_ALLOCATOR;
  CAPTURE(fabric, allocator);
  Pair pair{fabric,
            [](Child& child) {
              for (const std::size_t size : {std::size_t{100}, kSeveralMappings}) {
                Buffer own = own_device_memory(size, static_cast<Allocator>(child.argument));
                for (std::size_t round = 0; round < 2; ++round) {
                  upload_as_the_program(own, pattern(size, round));
                  child.peer.send_data(1, own);
                }
                DRIVER(cuMemsetD8_v2, address_of(own), 9, size);
                child.peer.receive_data(2, own);
                DRIVER(cuCtxSynchronize);
                EXPECT(bytes_of(own) == pattern(size, 7));
              }
              child.peer.close();
            },
            static_cast<int>(allocator)};
  for (const std::size_t size : {std::size_t{100}, kSeveralMappings}) {
    Buffer buffer{MemoryKind::device, size};
    for (std::size_t round = 0; round < 2; ++round) {
      pair.peer.receive_data(1, buffer);
      REQUIRE(bytes_of(buffer) == pattern(size, round));
    }
    pair.peer.send_data(2, buffer_of(MemoryKind::device, pattern(size, 7)));
  }
  CHECK(pair.peer.counters().bytes_direct ==
        (fabric == Fabric::shared_memory ? 3 * kSeveralMappings : 0));
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A collective has the bytes of the program's last copy") {
  const Allocator allocator = EACH_ALLOCATOR;
  CAPTURE(allocator);
  Job job{Layout::shared_memory, 2,
          [](Rank& me) {
            for (const std::size_t count : {10U, 1'000'000U}) {
              Buffer own =
                  own_device_memory(count * sizeof(int), static_cast<Allocator>(me.argument));
              upload_as_the_program(own, bytes_of(std::vector<int>(count, me.rank + 1)));
              me.world.allreduce(halyard::elements_of<int>(own), halyard::sum);
              EXPECT(bytes_of(own) == bytes_of(std::vector<int>(count, 3)));
            }
            EXPECT(me.world.connect(1 - me.rank).counters().bytes_staged == 0);
            me.world.barrier();
          },
          static_cast<int>(allocator)};
  CHECK(job.succeeded());
}

TEST_CASE("A view that reaches past the mapped part of a reservation is refused") {
  Buffer own = own_device_memory(kSeveralMappings, Allocator::mappings);
  constexpr std::size_t mapped = std::size_t{6} << 20U;
  CHECK(halyard::wrap(own.data(), mapped, MemoryKind::device).size() == mapped);
  CHECK(thrown_by([&] { halyard::wrap(own.data(), mapped + 1, MemoryKind::device); }).code ==
        Error::bad_argument);
}

void pass_device_pointer_as_host_memory(const Line& /*parent*/, const Arguments& arguments) {
  std::optional<Loopback> both;
  if (arguments[0] == "after") both.emplace();
  CUcontext context = nullptr;
  CUdeviceptr address = 0;
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  // The device may get addresses that were the host's a moment ago.
  constexpr std::size_t size = std::size_t{1} << 20U;
  void* host =
      ::mmap(nullptr, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  halyard::copy({host, 8}, pattern(8));
  ::munmap(host, 2 * size);
  DRIVER(cuMemAlloc_v2, &address, size);
  const MutableView lie{reinterpret_cast<void*>(address), 8};  // NOLINT(performance-no-int-to-ptr)
  EXPECT(thrown_by([&] { halyard::copy(lie, pattern(8)); }).code == Error::wrong_memory_kind);
  if (both)
    EXPECT(thrown_by([&] { both->peer.send_data(1, lie); }).code == Error::wrong_memory_kind);
}

TEST_CASE("A device pointer is not taken for host memory before Halyard has used a device") {
  const std::string runtime = GENERATE("never", "after");
  CHECK(Process{pass_device_pointer_as_host_memory, {runtime}}.succeeded());
}

TEST_CASE("A tensor that is given back is not used again while a queue may read it") {
  constexpr std::size_t size = 100'000;
  halyard::trim_pools();
  const Queue frameworks;
  Buffer result{MemoryKind::device, size};
  auto* tensor = halyard::to_dlpack(buffer_of(MemoryKind::device, pattern(size)),
                                    halyard::element_type_of<std::uint8_t>);
  const void* const address = tensor->dl_tensor.data;
  {
    const Brake brake{frameworks};
    frameworks.copy(result, halyard::wrap(address, size));
    tensor->deleter(tensor);
    const Buffer next = buffer_of(MemoryKind::device, Data(size));
    CHECK(next.data() != address);
  }
  CHECK(bytes_of(result) == pattern(size));
  CHECK(comes_true([&] { return Buffer{MemoryKind::device, size}.data() == address; }));
}

TEST_CASE("Freeing a large buffer does not wait for the device", "[stand-in]") {
  const Queue queue;
  std::optional<Brake> brake{queue};
  const long before = stand_in_count("frees");
  {
    halyard::DeviceMap map;
    const Buffer host{MemoryKind::host, std::size_t{300} << 20U};
    map.allocate(host.as_span());
    map.erase(host.as_span());
  }
  CHECK(stand_in_count("frees") == before);
  brake.reset();
  CHECK(comes_true([&] { return stand_in_count("frees") > before; }));
}

void work_beside_a_capture(Rank& me) {
  const Queue captured;
  const Queue queue;
  std::jthread{[&] {
    Device{}.make_current();
    DRIVER(cuStreamBeginCapture_v2, captured.native_handle(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    std::jthread{[&] {
      for (const std::size_t count : {10U, 1'000'000U}) {
        Buffer numbers = buffer_of(MemoryKind::device, std::vector<int>(count, 1));
        me.world.allreduce(halyard::elements_of<int>(numbers), halyard::sum);
        me.world.sendrecv(numbers, 1 - me.rank, 0, numbers, 1 - me.rank, 0, {.queue = queue});
        me.worker.wait(queue);
        EXPECT(bytes_of(numbers) == bytes_of(std::vector<int>(count, 2)));
      }
      halyard::trim_pools();
      error_code error;
      me.world.barrier({.queue = captured}, error);
      expect_error(error, Error::bad_argument, {"capturing a CUDA graph"});
      me.worker.wait(captured, error);
      expect_error(error, Error::bad_argument, {"capturing a CUDA graph"});
      me.world.barrier();
    }}.join();
    CUgraph graph = nullptr;
    DRIVER(cuStreamEndCapture, captured.native_handle(), &graph);
  }}.join();
}

TEST_CASE("A graph that another thread captures is not spoilt and its queue is refused") {
  CHECK(Job{GENERATE(Layout::shared_memory, Layout::tcp), 2, work_beside_a_capture}.succeeded());
}

TEST_CASE("The kernels load on a driver of CUDA 12", "[stand-in]") {
  const ScopedVariable old{"STAND_IN_CUDA_12", "1"};
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            Buffer numbers = buffer_of(MemoryKind::device, std::vector<int>(100, 1));
            me.world.allreduce(halyard::elements_of<int>(numbers), halyard::sum);
            EXPECT(bytes_of(numbers) == bytes_of(std::vector<int>(100, 2)));
            EXPECT(stand_in_count("kernels") == 1);
          }};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test

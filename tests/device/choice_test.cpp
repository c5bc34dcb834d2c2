#include "device/gpu.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

/// What a new process makes of these variables: its device's description, or the error.
std::string choice_with(Arguments variables) {
  variables.insert(variables.begin(), "env");
  const Process child{[](const Line& parent, const Arguments& /*arguments*/) {
                        std::string text;
                        const Thrown thrown = thrown_by([&] { text = Device{}.describe(); });
                        parent.tell(text + thrown.what);
                      },
                      {},
                      variables};
  return child.hear();
}

TEST_CASE("A device is chosen by its variable or else by the node-local rank", "[stand-in]") {
  const ScopedVariable three{"STAND_IN_DEVICES", "3"};
  CHECK(choice_with({}).starts_with("device 0 of 3"));
  for (const char* variable :
       {"LOCAL_RANK=4", "HALYARD_LOCAL_RANK=4", "OMPI_COMM_WORLD_LOCAL_RANK=4", "MPI_LOCALRANKID=4",
        "SLURM_LOCALID=4"}) {
    CHECK(choice_with({variable}).starts_with("device 1 of 3"));
  }
  CHECK(choice_with({"HALYARD_DEVICE=2", "LOCAL_RANK=1"}).starts_with("device 2 of 3"));
  CHECK(contains(choice_with({"LOCAL_RANK=0", "LOCAL_WORLD_SIZE=4"}), "shared with other ranks"));
  CHECK(!contains(choice_with({"LOCAL_RANK=1", "LOCAL_WORLD_SIZE=4"}), "shared"));
}

TEST_CASE("A device that is not there is a named error") {
  CHECK(contains(choice_with({"HALYARD_DEVICE=99"}), "HALYARD_DEVICE=99 is asked for"));
  CHECK(contains(choice_with({"HALYARD_DEVICE=first"}), "HALYARD_DEVICE='first' is not a number"));
  CHECK(contains(choice_with({"CUDA_VISIBLE_DEVICES="}), "no device with CUDA_VISIBLE_DEVICES=''"));
  CHECK(thrown_by([] { return Device{Device::count()}; }).code == Error::no_device);
  CHECK(thrown_by([] { return Device{-1}; }).code == Error::no_device);
}

TEST_CASE("Ranks with two and one and no visible devices each get their due", "[stand-in]") {
  Job job{
      Layout::shared_memory,
      3,
      [](Rank& me) {
        std::optional<Device> device;
        const Thrown thrown = thrown_by([&] { device.emplace(); });
        const halyard::Communicator sharing = me.world.split_by_device(device);
        if (device) {
          EXPECT(me.rank < 2 && device->id() == 0 && device->uuid().starts_with("GPU-a1a1a1a1-"));
          EXPECT(sharing.size() == 2);
          EXPECT(contains(device->describe(), "shared with other ranks"));
        } else {
          EXPECT(me.rank == 2 && thrown.code == Error::no_device && !sharing);
        }
        Buffer numbers = buffer_of(device ? MemoryKind::device : MemoryKind::host,
                                   std::vector<int>(50'000, me.rank));
        me.world.allreduce(halyard::elements_of<int>(numbers), halyard::sum);
        EXPECT(bytes_of(numbers) == bytes_of(std::vector<int>(50'000, 3)));
      },
      0,
      {"CUDA_VISIBLE_DEVICES=1,0", "CUDA_VISIBLE_DEVICES=1", "CUDA_VISIBLE_DEVICES="}};
  CHECK(job.succeeded());
}

TEST_CASE("UCX starts under the rank's own device and not the lowest", "[stand-in]") {
  Process alone{[](const Line& /*parent*/, const Arguments& /*arguments*/) {
                  DRIVER(cuInit, 0);
                  CUcontext context = nullptr;
                  for (const int device : {0, 1})
                    DRIVER(cuDevicePrimaryCtxRetain, &context, device);
                  const Loopback both;
                  EXPECT(stand_in_count("pushes of 1") > 0);
                },
                {},
                {"env", "LOCAL_RANK=1"}};
  CHECK(alone.succeeded());
}

TEST_CASE("The ranks of a job spread over the devices and know who shares theirs") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            const int count = Device::count();
            EXPECT(Device{}.id() == me.rank % count);
            const int sharing = 1 + (me.rank / count) + ((2 - me.rank) / count);
            EXPECT(me.world.split_by_device(Device{}).size() == sharing);
          }};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test

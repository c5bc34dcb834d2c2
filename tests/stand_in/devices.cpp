// Devices, contexts, errors, and what the tests can ask and do beyond a real driver.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "stand_in/state.hpp"

struct CUctx_st {
  int device = 0;
  int references = 0;
  unsigned flags = 0;
};

namespace stand_in {
namespace {

constexpr int kMostDevices = 8;

struct State {
  std::recursive_mutex mutex;
  std::vector<int> visible;  // The number of the GPU behind each ordinal.
  std::array<CUctx_st, kMostDevices> contexts;
  std::map<std::string, long> counts;
  std::string faults_after;
  bool started = false;
  bool faulted = false;
};

State& state() {
  static State& only = *new State;  // UCX calls in while the process ends.
  return only;
}

// Plain data, because that also happens after a thread's destructors.
thread_local std::array<CUcontext, 16> context_stack{};
thread_local std::size_t depth = 0;

// NOLINTBEGIN(concurrency-mt-unsafe): as a real driver does
std::vector<int> find_visible() {
  const char* installed = std::getenv("STAND_IN_DEVICES");
  const int count = std::min(kMostDevices, installed == nullptr ? 2 : std::stoi(installed));
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream text{list == nullptr ? "0,1,2,3,4,5,6,7" : list};
  std::vector<int> visible;
  for (int number = 0; text >> number && number >= 0 && number < count; text.ignore()) {
    visible.push_back(number);
  }
  return visible;
}
// NOLINTEND(concurrency-mt-unsafe)

template <class Action>
CUresult on_device(CUdevice device, Action action) {
  const Lock lock{mutex()};
  if (!state().started) return CUDA_ERROR_NOT_INITIALIZED;
  if (device < 0 || device >= std::ssize(state().visible)) return CUDA_ERROR_INVALID_DEVICE;
  action(state().visible[device], state().contexts.at(device));
  return CUDA_SUCCESS;
}

const char* name_of(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return "CUDA_ERROR_OUT_OF_MEMORY";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      return "CUDA_ERROR_ILLEGAL_ADDRESS";
    case CUDA_ERROR_INVALID_CONTEXT:
      return "CUDA_ERROR_INVALID_CONTEXT";
    case CUDA_ERROR_INVALID_VALUE:
      return "CUDA_ERROR_INVALID_VALUE";
    case CUDA_ERROR_NOT_FOUND:
      return "CUDA_ERROR_NOT_FOUND";
    default:
      return "another error";
  }
}

}  // namespace

std::recursive_mutex& mutex() { return state().mutex; }
int current_device() { return depth == 0 ? -1 : context_stack.at(depth - 1)->device; }
CUcontext context_of(int device) { return &state().contexts.at(device); }
unsigned& context_flags(int device) { return context_of(device)->flags; }
void note_fault() { state().faulted = true; }

void count(const char* what) {
  ++state().counts[what];
  if (state().faults_after == what) note_fault();
}

CUresult obstacle() {
  if (state().faulted) return CUDA_ERROR_ILLEGAL_ADDRESS;
  return depth == 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

}  // namespace stand_in

using namespace stand_in;

extern "C" long stand_in_count(const char* what) {
  const Lock lock{mutex()};
  return state().counts[what];
}

extern "C" void stand_in_fault(const char* after) {
  const Lock lock{mutex()};
  if (after == nullptr) return note_fault();
  state().faults_after = after;
}

CUresult cuInit(unsigned /*flags*/) {
  const Lock lock{mutex()};
  if (!state().started) state().visible = find_visible();
  state().started = !state().visible.empty();
  return state().started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = name_of(result);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*result*/, const char** text) {
  *text = "the stand-in refuses";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return on_device(0, [&](int, CUctx_st&) { *count = static_cast<int>(state().visible.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return on_device(ordinal, [&](int, CUctx_st&) { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return on_device(device,
                   [&](int, CUctx_st&) { std::strncpy(name, "Stand-in, not a GPU", size); });
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the tests set it before they start
  const bool has_ipc = std::getenv("STAND_IN_NO_IPC") == nullptr;
  return on_device(peer, [&](int, CUctx_st&) { *can_access = has_ipc && device != peer ? 1 : 0; });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return on_device(device,
                   [&](int gpu, CUctx_st&) { std::memset(uuid, 0xa0 + gpu, sizeof *uuid); });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return on_device(device, [&](int, CUctx_st&) { *bytes = std::size_t{4} << 30U; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return on_device(device, [&](int gpu, CUctx_st&) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING ? 1 : 0;
    if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) *value = 0x80 + gpu;
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = 9;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return on_device(device, [&](int, CUctx_st& primary) {
    primary = {device, primary.references + 1, primary.flags};
    *context = &primary;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return on_device(device, [](int, CUctx_st& primary) { --primary.references; });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return on_device(device, [&](int, CUctx_st& primary) {
    *flags = 0;
    *active = primary.references > 0 ? 1 : 0;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const Lock lock{mutex()};
  count(("pushes of " + std::to_string(context->device)).c_str());
  context_stack.at(depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  --depth;
  if (context != nullptr) *context = context_stack.at(depth);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  cuCtxPopCurrent(nullptr);
  return context == nullptr ? CUDA_SUCCESS : cuCtxPushCurrent(context);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = depth == 0 ? nullptr : context_stack.at(depth - 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = current_device();
  return depth == 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned* flags) {
  const Lock lock{mutex()};
  if (depth != 0) *flags = context_flags(current_device());
  return obstacle();
}

CUresult cuCtxSetFlags(unsigned flags) {
  const Lock lock{mutex()};
  if (depth != 0) context_flags(current_device()) = flags;
  return obstacle();
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  if (context == nullptr && depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *id = 1 + (context == nullptr ? current_device() : context->device);
  return CUDA_SUCCESS;
}

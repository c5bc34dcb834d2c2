#include "transport/ucx/cuda_hooks.hpp"

#include <dlfcn.h>
#include <link.h>
#include <ucs/config/types.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/fork.hpp"
#include "core/per_thread.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/cuda/device_wide.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/per_process.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/imports.hpp"
#include "transport/ucx/ipc_mappings.hpp"

namespace halyard::ucx {
namespace {

struct StagingWatches {
  std::mutex mutex;
  List<StagingWatch, StagingWatch> all;
};

template <auto function, class Argument>
cuda::Result with_relaxed_capture(Argument argument) {
  const cuda::RelaxedCapture relaxed;
  return (cuda::driver().*function)(argument);
}

// UCX copies between devices with another function, so a call of this one shows staging.
cuda::Result copy_with_host(void* to, const void* from, std::size_t size, cuda::Stream stream) {
  StagingWatch::note_copy(to, from);
  return cuda::driver().copy(to, from, size, stream);
}

cuda::Result create_urgent_stream(cuda::Stream* stream, unsigned flags) {
  return cuda::driver().stream_create(stream, flags, cuda::kHighestPriority);
}

// UCX allocates and frees a few bytes in the middle of its first transfer.
cuda::Result free_later(void* memory) {
  const int device = cuda::allocation_at(memory).device;
  cuda::post_device_wide([=] { cuda::release(device, cuda::driver().free, memory); });
  return cuda::Result::success;
}

// To learn whether it can reach a GPU, UCX maps the first allocation that it meets there, and never
// unmaps that. So such a probe gets its answer, but no mapping. Its log level tells it apart.
struct Probe {
  bool is_running = false;
  bool has_mapped = false;
};

using MapFunction = ucs_status_t (*)(void* key, int device, void** address, ucs_log_level_t level);
constinit MapFunction ucx_map = nullptr;

ucs_status_t map_or_probe(void* key, int device, void** address, ucs_log_level_t level) {
  auto& probe = per_thread<Probe>() = {.is_running = level == UCS_LOG_LEVEL_DEBUG};
  const ucs_status_t status = ucx_map(key, device, address, level);
  if (!std::exchange(probe, {}).has_mapped) return status;
  *address = nullptr;
  return UCS_OK;
}

cuda::Result open_unless_probing(void** address, cuda::IpcHandle handle, unsigned flags) {
  const cuda::Result result = open_ipc_mapping(address, handle, flags);
  auto& probe = per_thread<Probe>();
  if (!probe.is_running || result != cuda::Result::success) return result;
  probe.has_mapped = true;
  close_ipc_mapping(*address);
  return cuda::Result::not_ready;
}

// UCX 1.22.0 would forget the mappings that other connections to the same process are reading.
void keep_mappings(const void* /*peer*/) {}

}  // namespace

bool hook_cuda_module() {
  const ForkDelay delay;
  static const bool is_hooked = [] {
    void* const module = ::dlopen("libuct_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD);
    link_map* loaded = nullptr;
    if (module == nullptr || ::dlinfo(module, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
      return false;
    const auto redirect = [&](const char* name, auto* replacement) {
      return redirect_import(loaded->l_ld, name, reinterpret_cast<void*>(replacement));
    };
    using cuda::Functions;
    redirect("cuEventQuery", with_relaxed_capture<&Functions::event_query, CUevent_st*>);
    redirect("cuStreamQuery", with_relaxed_capture<&Functions::stream_query, cuda::Stream>);
    redirect("cuStreamSynchronize",
             with_relaxed_capture<&Functions::stream_synchronize, cuda::Stream>);
    redirect("cuMemcpyAsync", copy_with_host);
    redirect("cuStreamCreate", create_urgent_stream);
    redirect("cuMemFree_v2", free_later);
    if (!redirect("cuIpcCloseMemHandle", close_ipc_mapping) ||
        !redirect("cuIpcOpenMemHandle_v2", open_unless_probing))
      return false;
    redirect("uct_cuda_ipc_destroy_cache_by_iface_address", keep_mappings);
    ucx_map = reinterpret_cast<MapFunction>(::dlsym(module, "uct_cuda_ipc_map_memhandle"));
    // The function is not part of UCX's interface, and is known to have this form only there.
    if (is_at_least(1, 20) && !is_at_least(1, 24))
      redirect("uct_cuda_ipc_map_memhandle", map_or_probe);
    return true;
  }();
  return is_hooked;
}

StagingWatch::StagingWatch(const void* start) : start_{start} {
  auto& watches = per_process<StagingWatches>();
  const std::scoped_lock lock{watches.mutex};
  watches.all.push_back(*this);
}

StagingWatch::~StagingWatch() {
  const std::scoped_lock lock{per_process<StagingWatches>().mutex};
  leave_list<StagingWatch>(*this);
}

StagingWatch::Sight StagingWatch::sight() const {
  const std::scoped_lock lock{per_process<StagingWatches>().mutex};
  return sight_;
}

void StagingWatch::note_copy(const void* to, const void* from) {
  auto& watches = per_process<StagingWatches>();
  const std::scoped_lock lock{watches.mutex};
  const auto is_copied = [&](const StagingWatch& watch) {
    return watch.start_ == to || watch.start_ == from;
  };
  // Memory that goes to several peers at once does not show for which of them it is staged.
  const Sight seen =
      std::ranges::count_if(watches.all, is_copied) == 1 ? Sight::staging : Sight::unclear;
  for (StagingWatch& watch : watches.all) {
    if (is_copied(watch)) watch.sight_ = std::max(watch.sight_, seen);
  }
}

}  // namespace halyard::ucx

#include "transport/ucx/ipc_mappings.hpp"

#include <chrono>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "memory/cuda/device_wide.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/per_process.hpp"

namespace halyard::ucx {
namespace {

using cuda::IpcHandle;

class IpcMappings {
 public:
  cuda::Result open(void** address, const IpcHandle& handle, unsigned flags) {
    int device = 0;
    if (const auto result = cuda::driver().context_device(&device); result != cuda::Result::success)
      return result;
    const std::scoped_lock lock{mutex_};
    const Key key{handle.bytes, device};
    auto found = by_handle_.find(key);
    if (found == by_handle_.end()) {
      cuda::Result result = cuda::driver().ipc_open(address, handle, flags);
      // The peer has freed memory that is still mapped here, and allocated its addresses again.
      if (result == cuda::Result::already_mapped) {
        cuda::try_device_wide([&] {
          const std::scoped_lock swept{unmapping_};
          unmap(take_unused_since(Time::max()));
        });
        result = cuda::driver().ipc_open(address, handle, flags);
      }
      // UCX would abort the process for that error.
      if (result == cuda::Result::already_mapped) return cuda::Result::out_of_memory;
      if (result != cuda::Result::success) return result;
      found = by_handle_.emplace(key, Mapping{.address = *address, .device = device}).first;
      by_address_[*address] = &found->second;
    }
    ++found->second.users;
    *address = found->second.address;
    return cuda::Result::success;
  }

  /// False if the mapping is not one of these.
  bool close(void* address) {
    const std::scoped_lock lock{mutex_};
    const auto found = by_address_.find(address);
    if (found == by_address_.end()) return false;
    --found->second->users;
    found->second->last_use = std::chrono::steady_clock::now();
    if (!std::exchange(is_sweep_due_, true)) post_sweep();
    return true;
  }

 private:
  using Time = std::chrono::steady_clock::time_point;
  using Key = std::pair<decltype(IpcHandle::bytes), int>;

  struct Mapping {
    void* address = nullptr;
    int device = 0;
    int users = 0;
    Time last_use{};
  };

  static constexpr std::chrono::milliseconds kLongestUnused{1000};

  void post_sweep() {
    cuda::post_device_wide([this] { sweep(); }, kLongestUnused / 4);
  }

  void sweep() {
    std::unique_lock lock{mutex_};
    const auto expired = take_unused_since(std::chrono::steady_clock::now() - kLongestUnused);
    is_sweep_due_ = !by_handle_.empty();
    if (is_sweep_due_) post_sweep();
    const std::scoped_lock unmapping{unmapping_};
    lock.unlock();
    unmap(expired);
  }

  std::vector<Mapping> take_unused_since(Time time) {
    std::vector<Mapping> taken;
    std::erase_if(by_handle_, [&](const auto& entry) {
      if (entry.second.users != 0 || entry.second.last_use > time) return false;
      by_address_.erase(taken.emplace_back(entry.second).address);
      return true;
    });
    return taken;
  }

  static void unmap(const std::vector<Mapping>& mappings) {
    for (const Mapping& mapping : mappings)
      cuda::release(mapping.device, cuda::driver().ipc_close, mapping.address);
  }

  std::mutex mutex_;
  std::mutex unmapping_;
  std::map<Key, Mapping> by_handle_;
  std::map<void*, Mapping*> by_address_;
  bool is_sweep_due_ = false;
};

}  // namespace

cuda::Result open_ipc_mapping(void** address, IpcHandle handle, unsigned flags) {
  const cuda::RelaxedCapture relaxed;
  return per_process<IpcMappings>().open(address, handle, flags);
}

cuda::Result close_ipc_mapping(void* address) {
  return per_process<IpcMappings>().close(address) ? cuda::Result::success
                                                   : cuda::driver().ipc_close(address);
}

}  // namespace halyard::ucx

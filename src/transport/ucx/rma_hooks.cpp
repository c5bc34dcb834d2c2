#include "transport/ucx/rma_hooks.hpp"

#include <dlfcn.h>
#include <uct/api/uct.h>

#include <algorithm>
#include <atomic>
#include <halyard/core/error.hpp>
#include <map>
#include <mutex>

#include "core/fork.hpp"
#include "core/per_thread.hpp"
#include "memory/per_process.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/imports.hpp"

namespace halyard::ucx {
namespace {

struct GuardedInterfaces {
  std::mutex mutex;
  std::map<uct_iface_h, const NoEmulation*> owners;
};

struct RmaScopes {
  const NoEmulation* new_worker = nullptr;
  std::size_t* read_only_count = nullptr;
};

// UCX sets a new worker's handlers, and sets them again whenever an interface comes into use.
ucs_status_t set_handler_but_emulation(uct_iface_h interface, std::uint8_t id,
                                       uct_am_callback_t handler, void* argument,
                                       std::uint32_t flags) {
  static const auto set = reinterpret_cast<decltype(&uct_iface_set_am_handler)>(
      ::dlsym(::dlopen("libuct.so.0", RTLD_LAZY | RTLD_NOLOAD), "uct_iface_set_am_handler"));
  if (std::ranges::count(kEmulationMessages, id) != 0) {
    auto& guarded = per_process<GuardedInterfaces>();
    const std::scoped_lock lock{guarded.mutex};
    if (const NoEmulation* owner = per_thread<RmaScopes>().new_worker)
      guarded.owners[interface] = owner;
    if (guarded.owners.contains(interface)) return UCS_OK;
  }
  return set(interface, id, handler, argument, flags);
}

// ibv_reg_mr_iova2, and ibv_reg_dmabuf_mr with one more argument.
template <class... Descriptor>
struct Registering {
  using Function = void*(void* domain, std::uint64_t start, std::size_t size, std::uint64_t address,
                         Descriptor..., unsigned access);
  static inline constinit std::atomic<Function*> original{nullptr};

  static void* call(void* domain, std::uint64_t start, std::size_t size, std::uint64_t address,
                    Descriptor... descriptor, unsigned access) {
    constexpr unsigned writes = 1U | 2U | 8U;  // Local, remote, and atomic.
    std::size_t* const count = per_thread<RmaScopes>().read_only_count;
    void* const made = original.load()(domain, start, size, address, descriptor...,
                                       count == nullptr ? access : access & ~writes);
    if (made != nullptr && count != nullptr) ++*count;
    return made;
  }

  // UCX never unloads a module.
  static void hook(void* module, const char* name) {
    original = reinterpret_cast<Function*>(::dlsym(module, name));
    if (original != nullptr)
      redirect_import(::dlsym(module, "uct_ib_reg_mr"), name, reinterpret_cast<void*>(call));
  }
};

}  // namespace

NoEmulation::Scope::Scope(const NoEmulation& of_worker) {
  static const bool is_hooked =
      redirect_import(ucp_get_version_string(), "uct_iface_set_am_handler",
                      reinterpret_cast<void*>(set_handler_but_emulation));
  if (!is_hooked)
    throw system_error{Error::transport_failure, "UCX's emulation of put cannot be turned off"};
  per_thread<RmaScopes>().new_worker = &of_worker;
}

NoEmulation::Scope::~Scope() { per_thread<RmaScopes>().new_worker = nullptr; }

void NoEmulation::forget() const {
  auto& guarded = per_process<GuardedInterfaces>();
  const std::scoped_lock lock{guarded.mutex};
  std::erase_if(guarded.owners, [this](const auto& entry) { return entry.second == this; });
}

ReadOnlyRegistrations::ReadOnlyRegistrations() {
  static std::once_flag once;
  const ForkDelay delay;
  std::call_once(once, [] {
    void* const module = ::dlopen("libuct_ib.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (module == nullptr) return;
    Registering<>::hook(module, "ibv_reg_mr_iova2");
    Registering<int>::hook(module, "ibv_reg_dmabuf_mr");
  });
  per_thread<RmaScopes>().read_only_count = &count_;
}

ReadOnlyRegistrations::~ReadOnlyRegistrations() {
  per_thread<RmaScopes>().read_only_count = nullptr;
}

}  // namespace halyard::ucx

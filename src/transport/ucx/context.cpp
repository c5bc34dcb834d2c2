#include "transport/ucx/context.hpp"

#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <halyard/core/error.hpp>
#include <memory>
#include <optional>
#include <tuple>

#include "core/explained.hpp"
#include "core/fork.hpp"
#include "core/text.hpp"
#include "core/thread.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/own_device.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/forked_child.hpp"
#include "transport/ucx/process_hooks.hpp"

namespace halyard::ucx {
namespace {

using Configuration = std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)>;

Configuration configure(const SettingMap& settings) {
  const Call call;
  ucp_config_t* handle = nullptr;
  check(ucp_config_read(nullptr, nullptr, &handle), "reading UCX_* variables", Error::bad_setting);
  Configuration configuration{handle, ucp_config_release};
  for (const auto& [name, value] : settings) {
    if (ucp_config_modify(handle, name.c_str(), value.c_str()) != UCS_OK && !may_be_unknown(name)) {
      throw system_error{Error::bad_setting, concat("UCX does not take ", name, "='", value, "'")};
    }
  }
  return configuration;
}

ucp_context_h start(const SettingMap& settings, const std::string& where, bool has_rma = false) {
  const Call call;
  const BlockedSignals blocked;  // UCX may start its thread.
  const Configuration configuration = configure(settings);
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  parameters.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  // A target has it too, so that both ends choose the same lanes.
  if (has_rma) parameters.features |= UCP_FEATURE_RMA;
  parameters.mt_workers_shared = 1;
  // UCX prefers the network devices near the current GPU, so make one current, but only if it is in
  // use. Opening a GPU would cost the program a second and much of that GPU's memory.
  std::optional<cuda::Scope> scope;
  if (const std::optional<int> device = own_device_in_use()) scope.emplace(*device);
  ucp_context_h context = nullptr;
  check(ucp_init(&parameters, configuration.get(), &context), "starting UCX on " + where);
  return context;
}

ucp_context_h start_on(const Path& path, const Settings& settings) {
  recover_from_fork();
  const std::string network = path.only_rdma ? "RDMA" : path.interface;
  return start(settings_for(path, settings, has_cuda()),
               path.is_shared_memory() ? "shared memory" : network,
               path.use != Path::Use::messages);
}

std::uint64_t memory_types_of(ucp_context_h context) {
  ucp_context_attr_t attributes{};
  attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
  return ucp_context_query(context, &attributes) == UCS_OK ? attributes.memory_types : 0;
}

std::uint64_t domains_of_cards(ucp_context_h context) {
  std::uint64_t domains = 0;
  for (const auto& [lane, domain] : resources_of(context)) {
    if (classify({lane}) == Transport::rdma) domains |= std::uint64_t{1} << domain;
  }
  return domains;
}

// Whether UCX has its own hooks in the CUDA driver, by which it learns of freed device memory.
bool has_libucm_cuda() {
  void* module = ::dlopen("libucm_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD);
  return module != nullptr && ::dlclose(module) == 0;
}

std::string find_device_obstacle(ucp_context_h context, const Path& path,
                                 const Settings& settings) {
  if (cuda::device_count() == 0) return "this process has no device";
  if (!finds_device_contexts()) return "this UCX is older than 1.19";
  if (((memory_types_of(context) >> UCS_MEMORY_TYPE_CUDA) & 1U) == 0) {
    const std::string tls = user_setting(settings, "TLS");
    return tls.empty() ? "this UCX has no CUDA support"
                       : concat("UCX has no CUDA transport with UCX_TLS=", tls);
  }
  // Without libucm_cuda, UCX's own cache would keep registrations of memory that has been freed.
  if (!path.is_shared_memory() && !has_libucm_cuda()) return "UCX could not load libucm_cuda";
  return {};
}

}  // namespace

Context::Context(const Path& path, const Settings& settings)
    : path_{path},
      polls_without_floats_{ucx::polls_without_floats(path, settings) &&
                            pools_grow_without_traps()},
      handle_{start_on(path, settings)},
      device_obstacle_{find_device_obstacle(handle_, path, settings)},
      registrations_{std::make_unique<Registrations>(
          handle_, path.is_shared_memory() ? 0 : domains_of_cards(handle_))} {}

Context::~Context() {
  // A forked child releases nothing, because UCX's resources still belong to the parent.
  if (is_inherited()) {
    std::ignore = registrations_.release();
    return;
  }
  const Call call;
  registrations_.reset();
  ucp_cleanup(handle_);
}

std::shared_ptr<const Context> Contexts::context_for(const Path& path) {
  const ForkDelay delay;
  const std::scoped_lock lock{mutex_};
  auto& context = contexts_[path];
  try {
    if (context == nullptr || context->is_inherited())
      context = std::make_shared<const Context>(path, settings_);
  } catch (const system_error& error) {
    if (path.only_rdma && path.use == Path::Use::messages) rdma_failure_ = detail_of(error);
    throw;
  }
  return context;
}

std::string Contexts::rdma_obstacle() {
  if (std::string obstacle = ucx::rdma_obstacle(settings_); !obstacle.empty()) return obstacle;
  const ForkDelay delay;
  const std::scoped_lock lock{mutex_};
  return rdma_failure_;
}

void prepare(const Settings& settings) {
  if (!is_supported()) {
    throw system_error{Error::transport_failure, version_mismatch() + "; it needs 1.13 or later"};
  }
  const Call call;
  forward_log();
  segments_are_private();
  mask_traps_in_memory_hooks();
  check_user_settings(settings);
  configure(settings_for(Path{}, settings, false));
}

bool has_cuda() {
  const Call call;
  return finds_device_contexts() && cuda::device_count() != 0 &&
         ucp_config_modify(configure({}).get(), kIpcReadSetting, "on") == UCS_OK;
}

std::string version() { return ucp_get_version_string(); }

Survey survey(const Settings& settings) {
  const Call call;
  recover_from_fork();
  const std::unique_ptr<ucp_context, void (*)(ucp_context_h)> context{
      start(settings_for_survey(settings), "this host's devices"), ucp_cleanup};
  Survey found;
  for (const auto& resource : resources_of(context.get()))
    found.transports.push_back(resource.lane);
  for (unsigned type = 0; type < UCS_MEMORY_TYPE_LAST; ++type) {
    if (((memory_types_of(context.get()) >> type) & 1U) != 0) {
      found.memory_types.emplace_back(ucs_memory_type_names[type]);
    }
  }
  return found;
}

}  // namespace halyard::ucx

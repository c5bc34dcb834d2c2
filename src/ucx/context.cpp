#include "ucx/context.hpp"

#include <ucp/api/ucp.h>

#include <halyard/core/error.hpp>
#include <memory>

#include "core/text.hpp"
#include "ucx/guest.hpp"

namespace halyard::ucx {
namespace {

using Configuration = std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)>;

Configuration configure(const SettingMap& settings) {
  ucp_config_t* handle = nullptr;
  check(ucp_config_read(nullptr, nullptr, &handle), "reading UCX_* variables", Error::bad_setting);
  Configuration configuration{handle, ucp_config_release};
  for (const auto& [name, value] : settings) {
    if (ucp_config_modify(handle, name.c_str(), value.c_str()) != UCS_OK) {
      throw system_error{Error::bad_setting, concat("UCX does not take ", name, "='", value, "'")};
    }
  }
  return configuration;
}

}  // namespace

Context::Context(const Path& path, const Settings& settings) : path_{path} {
  const Configuration configuration = configure(settings_for(path, settings));
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  parameters.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  parameters.mt_workers_shared = 1;
  check(ucp_init(&parameters, configuration.get(), &handle_),
        concat("starting UCX on ", path.is_shared_memory() ? "shared memory" : path.interface));
}

Context::~Context() { ucp_cleanup(handle_); }

void prepare(const Settings& settings) {
  make_ucx_a_good_guest();
  check_user_settings(settings);
  configure(settings_for(Path{}, settings));
}

std::string version() { return ucp_get_version_string(); }

}  // namespace halyard::ucx

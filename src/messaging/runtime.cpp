#include <halyard/messaging/runtime.hpp>
#include <utility>

#include "core/fork.hpp"
#include "core/log.hpp"
#include "core/settings.hpp"
#include "messaging/runtime_state.hpp"

namespace halyard {
namespace messaging {

RuntimeState::RuntimeState(Settings settings) : settings_{std::move(settings)} {
  read_log_level_from_environment();
  validate(settings_);
  ucx::prepare(settings_);
  log(LogLevel::debug, "started on UCX ", ucx::version());
}

std::shared_ptr<const ucx::Context> RuntimeState::context_for(const ucx::Path& path) {
  const ForkDelay delay;
  const std::scoped_lock lock{mutex_};
  auto& context = contexts_[path];
  if (context == nullptr || context->is_inherited())
    context = std::make_shared<const ucx::Context>(path, settings_);
  return context;
}

}  // namespace messaging

Runtime::Runtime() : Runtime{Settings::from_environment()} {}

Runtime::Runtime(Settings settings)
    : state_{std::make_shared<messaging::RuntimeState>(std::move(settings))} {}

const Settings& Runtime::settings() const { return state_->settings(); }

std::map<std::string, std::string> Runtime::ucx_settings(Transport transport) const {
  const ucx::Path loopback{.interface = "lo", .loopback = true};
  return ucx::settings_for(transport == Transport::shared_memory ? ucx::Path{} : loopback,
                           settings(), ucx::has_cuda());
}

}  // namespace halyard

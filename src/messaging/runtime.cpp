#include <halyard/memory/device.hpp>
#include <halyard/messaging/runtime.hpp>
#include <tuple>
#include <utility>

#include "core/biased_lock.hpp"
#include "core/log.hpp"
#include "core/settings.hpp"
#include "messaging/runtime_state.hpp"

namespace halyard {
Runtime::Runtime() : Runtime{Settings::from_environment()} {}

Runtime::Runtime(Settings settings) {
  read_log_level_from_environment();
  validate(settings);
  BiasedLock::enable();
  ucx::prepare(settings);
  std::ignore = Device::count();  // With none, no pointer needs a check from now on.
  log(LogLevel::debug, "started on UCX ", ucx::version());
  state_ = std::make_shared<messaging::RuntimeState>(std::move(settings));
}

const Settings& Runtime::settings() const { return state_->settings(); }

std::map<std::string, std::string> Runtime::ucx_settings(Transport transport) const {
  ucx::Path path{.only_rdma = transport == Transport::rdma};
  if (transport == Transport::tcp) path = {.interface = "lo", .loopback = true};
  return ucx::settings_for(path, settings(), ucx::has_cuda());
}

}  // namespace halyard

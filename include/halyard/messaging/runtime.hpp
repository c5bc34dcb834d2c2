#pragma once

#include <halyard/core/export.hpp>
#include <halyard/core/settings.hpp>
#include <halyard/core/transport.hpp>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace halyard {

namespace messaging {
class RuntimeState;
}

/// The settings and UCX contexts that workers share. Usually one per process.
/// Thread-safe; copies share their state, and workers keep it alive.
class HALYARD_API Runtime {
 public:
  /// Takes its settings from `Settings::from_environment()`. Throws `Error::bad_setting`.
  Runtime();
  explicit Runtime(Settings settings);

  // No move, so that a runtime is never empty.
  Runtime(const Runtime&) = default;
  Runtime& operator=(const Runtime&) = default;
  ~Runtime() = default;

  [[nodiscard]] const Settings& settings() const;

  /// What Halyard sets in UCX, beyond the environment, to reach a peer on this host by
  /// `Transport::shared_memory` or `Transport::tcp`.
  [[nodiscard]] std::map<std::string, std::string> ucx_settings(Transport transport) const;

  /// Several lines of diagnostics: versions, transports, memory kinds and the settings in force.
  [[nodiscard]] std::string describe() const;

  /// A sentence for each thing in this build, these settings or this host that will cost speed.
  [[nodiscard]] std::vector<std::string> slow_paths() const;

 private:
  friend class Worker;

  std::shared_ptr<messaging::RuntimeState> state_;
};

}  // namespace halyard

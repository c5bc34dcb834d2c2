#pragma once

#include <halyard/core/settings.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "memory/per_process.hpp"
#include "transport/ucx/registrations.hpp"
#include "transport/ucx/tuning.hpp"

struct ucp_context;

namespace halyard::ucx {

/// Owns a UCX context. Workers on several threads may share it.
class Context {
 public:
  /// Throws `bad_setting` or `transport_failure`.
  Context(const Path& path, const Settings& settings);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] ucp_context* handle() const { return handle_; }
  [[nodiscard]] const Path& path() const { return path_; }

  /// Whether it was made before a fork, and this is the child, which must not use it.
  [[nodiscard]] bool is_inherited() const { return provenance_.is_inherited(); }
  /// See `ucx::polls_without_floats`.
  [[nodiscard]] bool polls_without_floats() const { return polls_without_floats_; }

  /// Why it cannot move device memory, or empty if it can.
  [[nodiscard]] const std::string& device_obstacle() const { return device_obstacle_; }
  [[nodiscard]] Registrations& registrations() const { return *registrations_; }

 private:
  Path path_;
  Provenance provenance_;
  bool polls_without_floats_;
  ucp_context* handle_ = nullptr;
  std::string device_obstacle_;
  std::unique_ptr<Registrations> registrations_;
};

/// A runtime's contexts. Each is made on first use, because the interfaces that are needed show
/// only as peers connect. Thread-safe.
class Contexts {
 public:
  explicit Contexts(Settings settings) : settings_{std::move(settings)} {}

  [[nodiscard]] const Settings& settings() const { return settings_; }

  std::shared_ptr<const Context> context_for(const Path& path);

  /// Why RDMA cannot be used, or empty. A failure to start it is remembered, because trying is
  /// slow.
  std::string rdma_obstacle();

 private:
  Settings settings_;
  std::mutex mutex_;
  std::string rdma_failure_;
  std::map<Path, std::shared_ptr<const Context>> contexts_;
};

/// Readies UCX for use, and throws `bad_setting` now for what would fail each connection later.
void prepare(const Settings& settings);

/// Whether this process has a device, and a UCX that can work with it.
bool has_cuda();

std::string version();

/// What UCX finds on this host under the user's settings alone.
struct Survey {
  std::vector<std::string> transports;  // "transport/device"
  std::vector<std::string> memory_types;
};

Survey survey(const Settings& settings);

}  // namespace halyard::ucx

#pragma once

#include <halyard/core/settings.hpp>
#include <memory>
#include <string>
#include <vector>

#include "core/fork.hpp"
#include "ucx/registrations.hpp"
#include "ucx/tuning.hpp"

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
  [[nodiscard]] bool is_inherited() const { return fork_depth_ != fork_depth(); }
  /// See `ucx::polls_without_floats`.
  [[nodiscard]] bool polls_without_floats() const { return polls_without_floats_; }

  /// Why it cannot move device memory, or empty if it can.
  [[nodiscard]] const std::string& device_obstacle() const { return device_obstacle_; }
  [[nodiscard]] Registrations& registrations() const { return *registrations_; }

 private:
  Path path_;
  std::uint32_t fork_depth_ = fork_depth();
  bool polls_without_floats_;
  ucp_context* handle_ = nullptr;
  std::string device_obstacle_;
  std::unique_ptr<Registrations> registrations_;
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

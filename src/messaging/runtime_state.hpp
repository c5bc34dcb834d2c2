#pragma once

#include <halyard/core/settings.hpp>
#include <map>
#include <memory>
#include <mutex>

#include "ucx/context.hpp"

namespace halyard::messaging {

class RuntimeState {
 public:
  explicit RuntimeState(Settings settings);

  [[nodiscard]] const Settings& settings() const { return settings_; }

  /// Made on first use: which interfaces are needed shows only as peers connect.
  std::shared_ptr<const ucx::Context> context_for(const ucx::Path& path);

 private:
  Settings settings_;
  std::mutex mutex_;
  std::map<ucx::Path, std::shared_ptr<const ucx::Context>> contexts_;
};

}  // namespace halyard::messaging

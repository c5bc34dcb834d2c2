#pragma once

#include <functional>
#include <halyard/core/export.hpp>
#include <string_view>

namespace halyard {

enum class LogLevel { debug, info, warn, error, off };

/// Receives one line at a time, from any thread but never from two at once.
/// It must not throw or call Halyard.
using LogSink = std::function<void(LogLevel, std::string_view)>;

/// Overrides `HALYARD_LOG_LEVEL` for the whole process. The default is `off`.
HALYARD_API void set_log_level(LogLevel level);

/// Sends lines of `level` and above to `sink` instead of standard error.
/// An empty sink restores standard error. The sink runs inside workers, and must not call Halyard.
HALYARD_API void set_log_sink(LogSink sink, LogLevel level = LogLevel::info);

}  // namespace halyard

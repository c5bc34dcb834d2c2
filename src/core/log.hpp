#pragma once

#include <halyard/core/log.hpp>
#include <string_view>

#include "core/text.hpp"

namespace halyard {

/// Applies `HALYARD_LOG_LEVEL` unless the program chose a level. Throws `bad_setting`.
void read_log_level_from_environment();

bool log_enabled(LogLevel level);

void write_log(LogLevel level, std::string_view line);

template <class... Parts>
void log(LogLevel level, const Parts&... parts) {
  if (log_enabled(level)) write_log(level, concat(parts...));
}

}  // namespace halyard

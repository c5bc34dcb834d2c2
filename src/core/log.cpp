#include "core/log.hpp"

#include <pthread.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <halyard/core/error.hpp>
#include <memory>
#include <mutex>
#include <utility>

namespace halyard {
namespace {

struct Level {
  std::string_view name;
  LogLevel ours;
  spdlog::level::level_enum spdlogs;
};

// The last two are aliases, because spdlog's users know the levels by those names.
constexpr std::array<Level, 7> kLevels{{{"debug", LogLevel::debug, spdlog::level::debug},
                                        {"info", LogLevel::info, spdlog::level::info},
                                        {"warn", LogLevel::warn, spdlog::level::warn},
                                        {"error", LogLevel::error, spdlog::level::err},
                                        {"off", LogLevel::off, spdlog::level::off},
                                        {"trace", LogLevel::debug, spdlog::level::debug},
                                        {"warning", LogLevel::warn, spdlog::level::warn}}};

struct Log {
  Log() {
    standard_error.set_level(spdlog::level::debug);
    standard_error.set_pattern("%H:%M:%S.%f halyard[%P] %l: %v");
  }

  std::atomic<LogLevel> level{LogLevel::off};
  std::mutex mutex;
  bool chosen_by_program = false;
  LogSink sink;
  spdlog::logger standard_error{"halyard", std::make_shared<spdlog::sinks::stderr_sink_st>()};
};

// Never destroyed: UCX's thread and static destructors may log while the process exits.
Log& the_log() {
  static Log& log = *new Log;
  return log;
}

// Resets the mutex in a forked child, because another thread of the parent may have held it. The
// fork cannot wait for that thread, because a log sink may itself wait for the forking thread.
[[gnu::constructor]] void free_log_in_forked_children() {
  ::pthread_atfork([] { the_log(); }, nullptr, [] { std::construct_at(&the_log().mutex); });
}

}  // namespace

void set_log_level(LogLevel level) {
  const std::scoped_lock lock{the_log().mutex};
  the_log().chosen_by_program = true;
  the_log().level = level;
}

void set_log_sink(LogSink sink, LogLevel level) {
  set_log_level(level);
  const std::scoped_lock lock{the_log().mutex};
  the_log().sink = std::move(sink);
}

void read_log_level_from_environment() {
  const std::string name = lower_case(environment("HALYARD_LOG_LEVEL"));
  if (name.empty()) return;
  const auto* found = std::ranges::find(kLevels, name, &Level::name);
  if (found == kLevels.end()) {
    throw system_error{Error::bad_setting, concat("HALYARD_LOG_LEVEL='", name,
                                                  "' is not debug, info, warn, error or off")};
  }
  const std::scoped_lock lock{the_log().mutex};
  if (!the_log().chosen_by_program) the_log().level = found->ours;
}

bool log_enabled(LogLevel level) {
  return level >= the_log().level.load(std::memory_order_relaxed);
}

void write_log(LogLevel level, std::string_view line) {
  Log& log = the_log();
  const std::scoped_lock lock{log.mutex};
  if (log.sink) {
    log.sink(level, line);
  } else {
    log.standard_error.log(std::ranges::find(kLevels, level, &Level::ours)->spdlogs,
                           spdlog::string_view_t{line.data(), line.size()});
  }
}

}  // namespace halyard

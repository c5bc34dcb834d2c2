#pragma once

#include <halyard/core/log.hpp>
#include <mutex>
#include <string>

namespace test {

/// Collects Halyard's log for a scope.
class LogCapture {
 public:
  explicit LogCapture(halyard::LogLevel level = halyard::LogLevel::info) {
    halyard::set_log_sink(
        [this](halyard::LogLevel, std::string_view line) {
          const std::scoped_lock lock{mutex_};
          text_.append(line).push_back('\n');
        },
        level);
  }
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;
  ~LogCapture() { halyard::set_log_sink({}, halyard::LogLevel::off); }

  std::string text() {
    const std::scoped_lock lock{mutex_};
    return text_;
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

}  // namespace test

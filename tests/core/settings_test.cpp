#include "core/settings.hpp"

#include <halyard/core/timeout.hpp>
#include <utility>

#include "core/log.hpp"
#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/log_capture.hpp"

namespace test {
namespace {

using namespace std::chrono_literals;
using halyard::Settings;

TEST_CASE("Sizes are read as people write them") {
  for (const char* text : {"1048576", "1024k", "1M", "1 MiB", " 1mb\r\n", "0.0009765625G"}) {
    CAPTURE(text);
    const ScopedVariable variable{"HALYARD_CREDIT_BYTES", text};
    CHECK(Settings::from_environment().credit_bytes == 1048576);
  }
}

TEST_CASE("Times are read with their unit") {
  for (const char* text : {"1500ms", "1.5s", "1.5 S", "1500000us", "0.025min"}) {
    CAPTURE(text);
    const ScopedVariable variable{"HALYARD_CANCEL_GRACE", text};
    CHECK(Settings::from_environment().cancel_grace == 1500ms);
  }
  const ScopedVariable zero{"HALYARD_SPIN", "0"};
  const ScopedVariable empty{"HALYARD_PEER_TIMEOUT", ""};
  CHECK(Settings::from_environment().spin == 0s);
  CHECK(Settings::from_environment().peer_timeout == Settings{}.peer_timeout);
}

TEST_CASE("A bad setting is an error that names its variable") {
  for (const auto& [name, text] : std::initializer_list<std::pair<const char*, const char*>>{
           {"HALYARD_CREDIT_BYTES", "lots"},
           {"HALYARD_CREDIT_BYTES", "-1"},
           {"HALYARD_CREDIT_BYTES", "1k"},
           {"HALYARD_CREDIT_BYTES", "1e30"},
           {"HALYARD_CREDIT_BYTES", "1,5M"},
           {"HALYARD_EAGER_THRESHOLD", "2M"},
           {"HALYARD_SHARED_MEMORY_PEERS", "many"},
           {"HALYARD_SHARED_MEMORY_COLLECTIVES", "maybe"},
           {"HALYARD_TRANSPORT", "pigeon"},
           {"HALYARD_SPIN", "100"},
           {"HALYARD_SPIN", "-1s"},
           {"HALYARD_SPIN", "nan s"},
           {"HALYARD_CONNECT_TIMEOUT", "0"},
           {"HALYARD_PEER_TIMEOUT", "1s"},
           {"HALYARD_LOG_LEVEL", "loud"}}) {
    const ScopedVariable variable{name, text};
    const Thrown thrown = thrown_by([] {
      halyard::read_log_level_from_environment();
      halyard::validate(Settings::from_environment());
    });
    CHECK(thrown.code == halyard::Error::bad_setting);
    CHECK(contains(thrown.what, name));
  }
}

TEST_CASE("A timeout takes any duration without overflow") {
  using halyard::Timeout;
  CHECK_FALSE(Timeout{}.limited());
  CHECK_FALSE(Timeout{std::chrono::hours::max()}.limited());
  CHECK(Timeout{std::chrono::hours::min()}.duration() == 0s);
  CHECK(Timeout{1.5s}.duration() == 1500ms);
}

TEST_CASE("The user's sink gets the lines at its level and above") {
  LogCapture capture{halyard::LogLevel::warn};
  halyard::log(halyard::LogLevel::info, "chatter");
  halyard::log(halyard::LogLevel::warn, "lost ", 3);
  CHECK(capture.text() == "lost 3\n");
}

}  // namespace
}  // namespace test

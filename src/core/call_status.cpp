#include <array>
#include <deque>
#include <halyard/core/call_status.hpp>
#include <mutex>

#include "core/explained.hpp"
#include "core/fork.hpp"
#include "core/text.hpp"

namespace halyard {
namespace {

std::string describe_status(int status) {
  static constexpr std::array names{"cancelled",
                                    "unknown",
                                    "invalid_argument",
                                    "deadline_exceeded",
                                    "not_found",
                                    "already_exists",
                                    "permission_denied",
                                    "resource_exhausted",
                                    "failed_precondition",
                                    "aborted",
                                    "out_of_range",
                                    "unimplemented",
                                    "internal",
                                    "unavailable",
                                    "data_loss",
                                    "unauthenticated"};
  const auto index = static_cast<std::size_t>(status) - 1;
  return concat("the callee answered ",
                index < names.size() ? names.at(index) : concat("with status ", status));
}

std::mutex& failures_mutex() {
  static std::mutex mutex;
  return mutex;
}

/// All objects of this class compare equal, and each can hold the text of one failure.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): Boost's base protects its own
class StatusCategory final : public boost::system::error_category {
 public:
  StatusCategory() : error_category{0x5be1'07d4'3c9a'62f8} {}

  [[nodiscard]] const char* name() const noexcept override { return "halyard.call"; }

  using error_category::message;
  [[nodiscard]] std::string message(int value) const override {
    const ForkDelay delay;
    const std::scoped_lock lock{failures_mutex()};
    return describe_status(value) + (value == status && !text.empty() ? ": " + text : "");
  }

  int status = 0;
  std::string text;
};

}  // namespace

const boost::system::error_category& call_status_category() noexcept {
  static const StatusCategory category;
  return category;
}

error_code make_error_code(CallStatus status) noexcept {
  return {static_cast<int>(status), call_status_category()};
}

// A code cannot own its text, and peers choose these texts, so the places are used in turn.
error_code failure_of_callee(int status, std::string_view text) {
  constexpr std::size_t most_texts = 4096;
  static auto& places = *new std::deque<StatusCategory>;
  static std::size_t count = 0;
  if (text.empty()) return CallStatus{status};
  const ForkDelay delay;
  const std::scoped_lock lock{failures_mutex()};
  StatusCategory& place = count < most_texts ? places.emplace_back() : places[count % most_texts];
  ++count;
  place.status = status;
  place.text = printable(std::string{text});
  return {status, place};
}

}  // namespace halyard

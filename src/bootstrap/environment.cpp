#include "bootstrap/environment.hpp"

#include <unistd.h>

#include <charconv>

#include "bootstrap/give_up.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {

Environment::Environment() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view setting{*entry};
    if (const std::size_t sign = setting.find('='); sign != std::string_view::npos)
      values_.emplace(setting.substr(0, sign), trim(setting.substr(sign + 1)));
  }
}

std::string Environment::text(const std::string& variable) const {
  const auto found = values_.find(variable);
  return found == values_.end() ? "" : found->second;
}

int Environment::number(const std::string& variable, int least, int most) const {
  const std::string digits = text(variable);
  if (digits.empty()) give_up(variable + " is not set");
  int value = 0;
  const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc{} || *rest != '\0' || value < least || value > most)
    give_up(concat(variable, "='", digits, "' is not a number from ", least, " to ", most));
  return value;
}

}  // namespace halyard::bootstrap

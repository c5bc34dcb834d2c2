#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace halyard {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return std::move(stream).str();
}

std::string_view trim(std::string_view text);

std::string lower_case(std::string_view text);

/// An environment variable without surrounding blanks; empty when it is not set.
std::string environment(const std::string& name);

}  // namespace halyard

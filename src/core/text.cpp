#include "core/text.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cstdlib>

namespace halyard {

std::string_view trim(std::string_view text) {
  return boost::trim_copy_if(text, boost::is_any_of(" \t\r\n"));
}

std::string lower_case(std::string_view text) {
  return boost::to_lower_copy(std::string{text}, std::locale::classic());
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

std::string environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): never set here
  return std::string{value == nullptr ? "" : trim(value)};
}

}  // namespace halyard

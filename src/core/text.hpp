#pragma once

#include <fstream>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>

// Text functions that ignore the program's C and C++ locales. Make streams only through these: any
// other takes the global locale, and may group digits or read a decimal comma.
namespace halyard {

inline std::ostringstream text_writer() {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  return stream;
}

inline std::istringstream text_reader(const std::string& text) {
  std::istringstream stream{text};
  stream.imbue(std::locale::classic());
  return stream;
}

inline std::ifstream file_reader(const std::string& path) {
  std::ifstream stream;
  stream.imbue(std::locale::classic());
  stream.open(path);
  return stream;
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream stream = text_writer();
  (stream << ... << parts);
  return std::move(stream).str();
}

std::string_view trim(std::string_view text);

/// Changes only ASCII letters.
std::string lower_case(std::string_view text);

/// Puts `?` for each byte that is not printable ASCII, so that a peer's words stay text in a log.
std::string printable(std::string text);

/// An environment variable without surrounding blanks; empty when it is not set.
std::string environment(const std::string& name);

}  // namespace halyard

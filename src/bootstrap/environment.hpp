#pragma once

#include <map>
#include <string>

namespace halyard::bootstrap {

/// A snapshot of the process's environment variables. A join reads them on a background thread, by
/// when the program may have changed them for its next join.
class Environment {
 public:
  Environment();

  /// The value without surrounding blanks. Empty if the variable is not set.
  [[nodiscard]] std::string text(const std::string& variable) const;
  [[nodiscard]] bool has(const std::string& variable) const { return !text(variable).empty(); }
  /// Throws `launcher_failure` unless the value is a number from `least` to `most`.
  [[nodiscard]] int number(const std::string& variable, int least, int most) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace halyard::bootstrap

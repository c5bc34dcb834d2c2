#pragma once

#include <map>
#include <string>

namespace halyard::bootstrap {

/// The process's variables as they were when this was made. A join reads them on a thread of its
/// own, by when the program may have set others for the next join.
class Environment {
 public:
  Environment();

  /// Trimmed, and empty if it is not set.
  [[nodiscard]] std::string text(const std::string& variable) const;
  [[nodiscard]] bool has(const std::string& variable) const { return !text(variable).empty(); }
  /// Throws `launcher_failure` unless it is a number from `least` to `most`.
  [[nodiscard]] int number(const std::string& variable, int least, int most) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace halyard::bootstrap

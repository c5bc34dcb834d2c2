#pragma once

#include <memory>
#include <string>

#include "support/process.hpp"

#define REQUIRE_HOSTS()                                               \
  if (const std::string reason = Host::obstacle(); !reason.empty()) { \
    WARN("SKIPPED because " << reason);                               \
    return;                                                           \
  }

namespace test {

/// Network, mount and host-name namespaces that stand for a host. It needs no privilege, and
/// nothing in it can reach the real network.
class Host {
 public:
  /// Why hosts cannot be made here, or empty if they can.
  static std::string obstacle();

  /// Hosts can be joined only if they are the first or were made beside it.
  explicit Host(const Host* first = nullptr);

  /// For `Process`.
  [[nodiscard]] Arguments launcher() const;

  /// Runs a shell script, and throws if any command of it fails.
  void run(const std::string& script) const;

  /// Joins the two by a pair of interfaces called `name`, with addresses such as "10.0.0.1/24".
  void link(const std::string& name, const std::string& address, const Host& other,
            const std::string& others_address) const;

 private:
  Process holder_;
};

}  // namespace test

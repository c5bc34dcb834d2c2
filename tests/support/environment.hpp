#pragma once

#include <cstdlib>

namespace test {

// NOLINTBEGIN(concurrency-mt-unsafe): tests set variables before they start threads

/// Sets an environment variable for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_{name} { ::setenv(name, value, 1); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { ::unsetenv(name_); }

 private:
  const char* name_;
};

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace test

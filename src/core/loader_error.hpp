#pragma once

#include <dlfcn.h>

#include <string>

namespace halyard {

/// Why this thread's last `dlopen` failed.
inline std::string take_loader_error() {
  // NOLINTBEGIN(concurrency-mt-unsafe): glibc's is per thread
  const char* error = ::dlerror();
  std::string text = error == nullptr ? "" : error;
  ::dlerror();  // Frees the text.
  // NOLINTEND(concurrency-mt-unsafe)
  return text;
}

}  // namespace halyard

// Uses only the C library, for the sake of libmpi.so.12: see mpich/CMakeLists.txt.

#include "mpi/forwarding.hpp"

#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <tuple>

namespace halyard::mpi {
namespace {

// Opens the MPI library instead of linking it. MPItrampoline loads its module with RTLD_DEEPBIND,
// which would apply to any library that it links, and UCX crashes under that. And MPICH's ABI has
// the same names for its functions.
void* load_library() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(load_library), &self);
  const auto folder = static_cast<int>(std::string_view{self.dli_fname}.rfind('/') + 1);
  std::array<char, PATH_MAX> path{};
  std::ignore = std::snprintf(path.data(), path.size(), "%.*s%s", folder, self.dli_fname,
                              HALYARD_PATH_TO_MPI);
  return ::dlopen(path.data(), RTLD_NOW);
}

}  // namespace

void* find_function(const char* name) {
  static constinit std::atomic<void*> library = nullptr;
  if (library == nullptr) library = load_library();
  if (void* function = library == nullptr ? nullptr : ::dlsym(library, name)) return function;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the text for each thread
  std::ignore = std::fprintf(stderr, "halyard: cannot load %s: %s\n", name, ::dlerror());
  std::_Exit(EXIT_FAILURE);
}

void* LazyFunction::look_up() {
  void* address = find_function(name_);
  address_.store(address, std::memory_order_release);
  return address;
}

}  // namespace halyard::mpi

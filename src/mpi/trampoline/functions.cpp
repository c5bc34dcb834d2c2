// MPItrampoline's functions. Handles and constants pass through; only the status differs.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <halyard/core/export.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "mpi/signature.hpp"

namespace halyard::mpi {
namespace {

struct TrampolineStatus {
  std::array<int, 6> hidden;
  int source;
  int tag;
  int error;
  int padding;
};

// Opens the MPI library instead of linking it. MPItrampoline loads this module with RTLD_DEEPBIND,
// which would apply to any library that it links, and UCX crashes under that.
void* load_library() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(load_library), &self);
  std::string path = self.dli_fname;
  path.replace(path.rfind('/') + 1, std::string::npos, "libmpi_abi.so.1");
  return ::dlopen(path.c_str(), RTLD_NOW);
}

void* find_function(const char* name) {
  static void* const library = load_library();
  if (void* function = library == nullptr ? nullptr : ::dlsym(library, name)) return function;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the text for each thread
  const char* cause = ::dlerror();
  const std::string line = std::string{"halyard: cannot load "} + name + ": " + cause + '\n';
  std::ignore = std::fputs(line.c_str(), stderr);
  std::_Exit(EXIT_FAILURE);
}

/// Holds one argument for the length of a call. Only statuses are converted, in and out.
template <class T>
struct Passed {
  Passed(T given, int /*statuses*/) : value{given} {}
  T get() { return value; }

  T value;
};

template <class Status>
  requires std::is_same_v<std::remove_const_t<Status>, MPI_Status>
struct Passed<Status*> {
  using Theirs =
      std::conditional_t<std::is_const_v<Status>, const TrampolineStatus, TrampolineStatus>;

  Passed(Status* given, int statuses) : theirs{reinterpret_cast<Theirs*>(given)} {
    for (int i = 0; given != MPI_STATUS_IGNORE && i < statuses; ++i) {
      MPI_Status& status = ours.emplace_back(theirs[i].source, theirs[i].tag, theirs[i].error);
      std::copy_n(theirs[i].hidden.begin(), std::size(status.MPI_internal), status.MPI_internal);
    }
  }
  Passed(const Passed&) = delete;
  Passed& operator=(const Passed&) = delete;

  ~Passed() {
    if constexpr (!std::is_const_v<Status>) {
      for (const MPI_Status& status : ours) {
        *theirs = {{}, status.MPI_SOURCE, status.MPI_TAG, status.MPI_ERROR, 0};
        std::ranges::copy(status.MPI_internal, theirs++->hidden.begin());
      }
    }
  }

  Status* get() { return ours.empty() ? MPI_STATUS_IGNORE : ours.data(); }

  Theirs* theirs;
  std::vector<MPI_Status> ours;
};

template <class Function>
struct Forwarder {
  explicit Forwarder(const char* its_name)
      : function{reinterpret_cast<Function*>(find_function(its_name))}, name{its_name} {}

  template <class... Parameters>
  auto operator()(Parameters... arguments) const {
    [[maybe_unused]] const int statuses = count_statuses(arguments...);
    return function(Passed<Parameters>{arguments, statuses}.get()...);
  }

  // MPI_Waitall, MPI_Testsome and their kin take as many statuses as their first argument says.
  [[nodiscard]] int count_statuses([[maybe_unused]] auto... arguments) const {
    if constexpr (requires(int count) { count = std::get<0>(std::tie(arguments..., name)); }) {
      if (name.ends_with("all") || name.ends_with("some"))
        return static_cast<int>(std::get<0>(std::tie(arguments...)));
    }
    return 1;
  }

  Function* function;
  std::string_view name;
};

}  // namespace
}  // namespace halyard::mpi

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define HALYARD_FORWARD_AS(exported, Result, name, types)                          \
  extern "C" HALYARD_API Result exported(HALYARD_MPI_PARAMETERS(Result, types)) {  \
    static const halyard::mpi::Forwarder<decltype(MPI_##name)> call{"MPI_" #name}; \
    return call(HALYARD_MPI_ARGUMENTS(types));                                     \
  }
#define HALYARD_FORWARD(Result, name, types) HALYARD_FORWARD_AS(MPIABI_##name, Result, name, types)
#define HALYARD_LEAVE_OUT(name, types)
#define HALYARD_FORWARD_CONVERSIONS(kind, Handle)                      \
  HALYARD_FORWARD_AS(MPIABI_##kind##_c2f, int, kind##_toint, (Handle)) \
  HALYARD_FORWARD_AS(MPIABI_##kind##_f2c, Handle, kind##_fromint, (int))
// NOLINTEND(bugprone-macro-parentheses)

// Always true: XLA calls MPI from any thread, but only if this says that it is the main one.
// Halyard allows calls from any thread.
extern "C" HALYARD_API int MPIABI_Is_thread_main(int* flag) {
  *flag = 1;
  return MPI_SUCCESS;
}
#define MPIABI_Is_thread_main MPIABI_Is_thread_really_main

// NOLINTBEGIN(readability-identifier-naming): the names are the ABI's
HALYARD_MPI_SUPPORTED(HALYARD_FORWARD, HALYARD_LEAVE_OUT)
HALYARD_MPI_UNSUPPORTED(HALYARD_FORWARD, HALYARD_LEAVE_OUT)

// What MPI 3.1 has, and the standard ABI does not.

HALYARD_FORWARD_AS(MPIABI_Type_struct, int, Type_create_struct,
                   (int, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Datatype*))
// NOLINTEND(readability-identifier-naming)
HALYARD_FORWARD_CONVERSIONS(Comm, MPI_Comm)
HALYARD_FORWARD_CONVERSIONS(Errhandler, MPI_Errhandler)
HALYARD_FORWARD_CONVERSIONS(File, MPI_File)
HALYARD_FORWARD_CONVERSIONS(Group, MPI_Group)
HALYARD_FORWARD_CONVERSIONS(Info, MPI_Info)
HALYARD_FORWARD_CONVERSIONS(Message, MPI_Message)
HALYARD_FORWARD_CONVERSIONS(Op, MPI_Op)
HALYARD_FORWARD_CONVERSIONS(Request, MPI_Request)
HALYARD_FORWARD_CONVERSIONS(Type, MPI_Datatype)
HALYARD_FORWARD_CONVERSIONS(Win, MPI_Win)

extern "C" {

HALYARD_API int MPIABI_Status_c2f(const int* from, int* to) {
  std::copy_n(from, sizeof(halyard::mpi::TrampolineStatus) / sizeof(int), to);
  return MPI_SUCCESS;
}
HALYARD_API int MPIABI_Status_f2c(const int* from, int* to) { return MPIABI_Status_c2f(from, to); }

HALYARD_API int MPIXABI_Query_cuda_support() { return 1; }
HALYARD_API int MPIXABI_Query_hip_support() { return 0; }
HALYARD_API int MPIXABI_Query_rocm_support() { return 0; }
HALYARD_API int MPIXABI_Query_ze_support() { return 0; }

/// There is no Fortran interface to fill in.
HALYARD_API void mpiwrapper_export_fortran_constants_() {}
}

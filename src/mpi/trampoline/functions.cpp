// MPItrampoline's functions. Handles and constants pass through; only the status differs.

#include <algorithm>
#include <array>
#include <halyard/core/export.hpp>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "mpi/forwarding.hpp"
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

MPI_Status from_trampoline(const TrampolineStatus& theirs) {
  MPI_Status status{theirs.source, theirs.tag, theirs.error, {}};
  std::copy_n(theirs.hidden.begin(), std::size(status.MPI_internal), status.MPI_internal);
  return status;
}

TrampolineStatus to_trampoline(const MPI_Status& status) {
  TrampolineStatus theirs{{}, status.MPI_SOURCE, status.MPI_TAG, status.MPI_ERROR, 0};
  std::ranges::copy(status.MPI_internal, theirs.hidden.begin());
  return theirs;
}

/// The callbacks of a generalised request, of which the first takes MPItrampoline's status.
struct TrampolineRequest {
  static int on_query(void* self, MPI_Status* status) {
    const auto& request = *static_cast<const TrampolineRequest*>(self);
    TrampolineStatus theirs = to_trampoline(*status);
    const int code = request.query(request.state, &theirs);
    *status = from_trampoline(theirs);
    return code;
  }

  static int on_free(void* self) {
    const std::unique_ptr<TrampolineRequest> request{static_cast<TrampolineRequest*>(self)};
    return request->release == nullptr ? MPI_SUCCESS : request->release(request->state);
  }

  static int on_cancel(void* self, int is_complete) {
    const auto& request = *static_cast<const TrampolineRequest*>(self);
    return request.cancel(request.state, is_complete);
  }

  int (*query)(void*, TrampolineStatus*);
  MPI_Grequest_free_function* release;
  MPI_Grequest_cancel_function* cancel;
  void* state;
};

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
    for (int i = 0; given != MPI_STATUS_IGNORE && i < statuses; ++i)
      ours.push_back(from_trampoline(theirs[i]));
  }
  Passed(const Passed&) = delete;
  Passed& operator=(const Passed&) = delete;

  ~Passed() {
    if constexpr (!std::is_const_v<Status>) {
      std::ranges::transform(ours, theirs, to_trampoline);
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

extern "C" HALYARD_API int MPIABI_Grequest_start(
    decltype(halyard::mpi::TrampolineRequest::query) query, MPI_Grequest_free_function* release,
    MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* made) {
  using Request = halyard::mpi::TrampolineRequest;
  auto* request = new Request{query, release, cancel, state};
  const int code = HALYARD_MPI_FORWARDED(MPI_Grequest_start)(
      query == nullptr ? nullptr : Request::on_query, Request::on_free,
      cancel == nullptr ? nullptr : Request::on_cancel, request, made);
  if (code != MPI_SUCCESS) delete request;
  return code;
}
#define MPIABI_Grequest_start MPIABI_Grequest_start_with_standard_status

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

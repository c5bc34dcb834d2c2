// The tools interface, with no variables, categories, events or sources. It knows no error
// handlers, so its functions return their errors.

#include <algorithm>
#include <mutex>
#include <set>

#include "mpi/entry.hpp"

namespace halyard::mpi {
namespace {

struct ToolState {
  std::mutex mutex;
  /// Calls of MPI_T_init_thread that no MPI_T_finalize has matched.
  std::int64_t users = 0;
  std::uintptr_t sessions_made = 0;
  std::set<MPI_T_pvar_session> sessions;
};

ToolState& tool_state() {
  static ToolState& only = *new ToolState;
  return only;
}

int with_tools(auto action) {
  const std::scoped_lock lock{tool_state().mutex};
  return tool_state().users == 0 ? MPI_T_ERR_NOT_INITIALIZED : int{action(tool_state())};
}

template <int code>
constexpr auto tool_error = [](auto... /*arguments*/) {
  return with_tools([](const ToolState& /*state*/) { return code; });
};

template <int code>
constexpr auto tool_session_error = [](MPI_T_pvar_session session, auto... /*arguments*/) {
  return with_tools([&](const ToolState& state) {
    return state.sessions.contains(session) ? code : int{MPI_T_ERR_INVALID_SESSION};
  });
};

int put_no_tools(int* count) {
  return with_tools([&](const ToolState& /*state*/) -> int {
    if (count == nullptr) return MPI_T_ERR_INVALID;
    *count = 0;
    return MPI_SUCCESS;
  });
}

int T_init_thread(int required, int* provided) {
  if (provided == nullptr) return MPI_T_ERR_INVALID;
  *provided = std::clamp<int>(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE);
  const std::scoped_lock lock{tool_state().mutex};
  ++tool_state().users;
  return MPI_SUCCESS;
}

int T_finalize() {
  return with_tools([](ToolState& state) {
    if (--state.users == 0) state.sessions.clear();
    return MPI_SUCCESS;
  });
}

int T_pvar_session_create(MPI_T_pvar_session* session) {
  return with_tools([&](ToolState& state) -> int {
    if (session == nullptr) return MPI_T_ERR_INVALID;
    *session = reinterpret_cast<MPI_T_pvar_session>(++state.sessions_made);
    state.sessions.insert(*session);
    return MPI_SUCCESS;
  });
}

int T_pvar_session_free(MPI_T_pvar_session* session) {
  return with_tools([&](ToolState& state) -> int {
    if (session == nullptr) return MPI_T_ERR_INVALID;
    if (state.sessions.erase(*session) == 0) return MPI_T_ERR_INVALID_SESSION;
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
  });
}

int T_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return handle == MPI_T_PVAR_ALL_HANDLES ? tool_session_error<MPI_SUCCESS>(session)
                                          : tool_session_error<MPI_T_ERR_INVALID_HANDLE>(session);
}

constexpr auto T_pvar_stop = T_pvar_start;
constexpr auto T_pvar_reset = T_pvar_start;

constexpr auto T_category_changed = put_no_tools;
constexpr auto T_category_get_num = put_no_tools;
constexpr auto T_cvar_get_num = put_no_tools;
constexpr auto T_event_get_num = put_no_tools;
constexpr auto T_pvar_get_num = put_no_tools;
constexpr auto T_source_get_num = put_no_tools;

constexpr auto T_category_get_index = tool_error<MPI_T_ERR_INVALID_NAME>;
constexpr auto T_cvar_get_index = tool_error<MPI_T_ERR_INVALID_NAME>;
constexpr auto T_event_get_index = tool_error<MPI_T_ERR_INVALID_NAME>;
constexpr auto T_pvar_get_index = tool_error<MPI_T_ERR_INVALID_NAME>;

constexpr auto T_category_get_categories = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_category_get_cvars = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_category_get_events = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_category_get_info = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_category_get_num_events = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_category_get_pvars = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_cvar_get_info = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_cvar_handle_alloc = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_event_get_info = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_event_handle_alloc = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_pvar_get_info = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_source_get_info = tool_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_source_get_timestamp = tool_error<MPI_T_ERR_INVALID_INDEX>;

constexpr auto T_cvar_handle_free = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_cvar_read = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_cvar_write = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_enum_get_info = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_enum_get_item = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_callback_get_info = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_callback_set_info = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_copy = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_get_source = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_get_timestamp = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_handle_free = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_handle_get_info = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_handle_set_info = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_read = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_register_callback = tool_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_event_set_dropped_handler = tool_error<MPI_T_ERR_INVALID_HANDLE>;

constexpr auto T_pvar_handle_alloc = tool_session_error<MPI_T_ERR_INVALID_INDEX>;
constexpr auto T_pvar_handle_free = tool_session_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_pvar_read = tool_session_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_pvar_readreset = tool_session_error<MPI_T_ERR_INVALID_HANDLE>;
constexpr auto T_pvar_write = tool_session_error<MPI_T_ERR_INVALID_HANDLE>;

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_TOOLS)

#include "mpi/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <cstdlib>
#include <halyard/memory/device.hpp>
#include <halyard/messaging/runtime.hpp>

#include "core/floating_point.hpp"
#include "mpi/arguments.hpp"
#include "mpi/communicators/ports.hpp"
#include "mpi/entry.hpp"
#include "mpi/files/file.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/windows/window.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {

constinit World world;

namespace {

struct Running {
  /// This context is never run: the program's MPI calls poll the worker.
  asio::io_context io;
  std::unique_ptr<Worker> worker = std::make_unique<Worker>(Runtime{}, io.get_executor());
  /// The sessions, and the world model.
  int users = 0;
  /// One rank may have no session open while another does, and could not join their job again. So
  /// a process that has had a session stays in the job until it exits.
  bool stays_until_exit = false;
  pid_t process = ::getpid();
};

constinit std::mutex running_mutex;
constinit Running* running = nullptr;
constinit pthread_t main_thread{};
/// That of MPI_Init and MPI_Finalize.
constinit std::atomic<Phase> world_model = Phase::before;

// The next three need `running_mutex`.

void add_user() {
  if (running == nullptr) {
    auto started = std::make_unique<Running>();
    Communicator everyone = join(*started->worker);
    world.rank = everyone.rank();
    world.size = everyone.size();
    world.has_devices = Device::count() != 0;
    if (world.has_devices) world.least_detected = 1;

    open_communicators(std::move(everyone));
    running = started.release();
    world.phase = Phase::running;
  }
  ++running->users;
}

void leave_if_unused() {
  if (running->users != 0 || running->stays_until_exit) return;
  const std::unique_ptr<Running> ending{std::exchange(running, nullptr)};
  ending->worker.reset();
  drop_requests();
  drop_messages();
  close_communicators();
  world.phase = Phase::over;
}

// Has no barrier: that would hang if another rank still waited for a message from this one.
void remove_user() {
  if (running->users == 1) {
    communicators.for_each([](const auto& comm) { comm->send_buffer = nullptr; });
    finish_last_sends();
    close_files();
    close_windows();
    unpublish_names();
    close_ports();
  }
  --running->users;
  leave_if_unused();
}

// The exit may come from another thread's MPI call, or from a forked child.
void leave_at_exit() {
  const std::unique_lock lock{running_mutex, std::try_to_lock};
  if (!lock || running == nullptr || running->process != ::getpid()) return;
  running->stays_until_exit = false;
  leave_if_unused();
}

// The thread level is only reported back: any thread may call MPI at any time, whatever the level.
void Init_thread(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  const std::scoped_lock lock{running_mutex};
  if (world_model != Phase::before) fail(MPI_ERR_OTHER, "MPI has been initialised before");
  const std::array levels{MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED};
  const auto* level = std::ranges::lower_bound(levels, required);
  at(provided) = world.thread_level = level == levels.end() ? MPI_THREAD_MULTIPLE : *level;
  add_user();
  for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) comm_of(comm).follow_thread_level();
  main_thread = ::pthread_self();
  world_model = Phase::running;
}

void Init(int* argc, char*** argv) {
  int provided = 0;
  Init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

void require_phase_is_running(Phase phase) {
  if (phase == Phase::running) return;
  fail(MPI_ERR_OTHER,
       phase == Phase::before ? "MPI_Init has not been called" : "MPI_Finalize has been called");
}

void Finalize() {
  require_phase_is_running(world_model);
  for (MPI_Comm comm : {MPI_COMM_SELF, MPI_COMM_WORLD}) {
    delete_attributes(comm);
    comm_of(comm).send_buffer = nullptr;
  }
  finish_freed_sends_of(nullptr);
  const std::scoped_lock lock{running_mutex};
  remove_user();
  world_model = Phase::over;
}

void Initialized(int* flag) { put_flag(flag, world_model != Phase::before); }
void Finalized(int* flag) { put_flag(flag, world_model == Phase::over); }

void Abort(MPI_Comm /*comm*/, int status) { abort_job(status, concat("MPI_Abort with ", status)); }

void Query_thread(int* level) { at(level) = world.thread_level; }
void Is_thread_main(int* flag) { put_flag(flag, ::pthread_self() == main_thread); }

void Get_version(int* version, int* subversion) {
  at(version) = MPI_VERSION;
  at(subversion) = MPI_SUBVERSION;
}

void Abi_get_version(int* version, int* subversion) {
  at(version) = MPI_ABI_VERSION;
  at(subversion) = MPI_ABI_SUBVERSION;
}

void Abi_get_info(MPI_Info* info) {
  at(info) = make_info({{"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
                        {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
                        {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}});
}

void Get_library_version(char* text, int* length) {
  at(length) = put_text(text, "Halyard " HALYARD_RELEASE, MPI_MAX_LIBRARY_VERSION_STRING);
}

void Get_processor_name(char* name, int* length) {
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  ::gethostname(host.data(), host.size() - 1);
  at(length) = put_text(name, host.data(), host.size());
}

using Seconds = std::chrono::duration<double>;

double Wtime() {
  const QuicklyMaskedTraps masked;
  // Volatile, so that the compiler does the division before the mask is restored.
  const volatile double now = Seconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
  return now;
}

double Wtick() {
  constexpr double tick = Seconds{std::chrono::steady_clock::duration{1}}.count();
  return tick;
}

}  // namespace

void start_for_session() {
  const std::scoped_lock lock{running_mutex};
  add_user();
  if (running->stays_until_exit) return;
  // Registered after the join, so that it runs before the destructors of what that has loaded.
  running->stays_until_exit = std::atexit(leave_at_exit) == 0;
}

void stop_for_session() {
  const std::scoped_lock lock{running_mutex};
  remove_user();
}

Worker& running_worker() {
  require_phase_is_running(world.phase);
  return *running->worker;
}

const char* memory_alloc_kinds() { return world.has_devices ? "mpi,system,cuda" : "mpi,system"; }

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_ENVIRONMENT)

// MPI_Pcontrol is meant for a profiling library, and the standard has it do nothing otherwise.
// NOLINTBEGIN(modernize-avoid-variadic-functions): the standard's signature
extern "C" HALYARD_API int PMPI_Pcontrol(int /*level*/, ...) { return MPI_SUCCESS; }
extern "C" HALYARD_API __attribute__((weak, alias("PMPI_Pcontrol"))) int MPI_Pcontrol(int, ...);
// NOLINTEND(modernize-avoid-variadic-functions)

#include "tools/run/spawn.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "bootstrap/pmi_line.hpp"
#include "bootstrap/venue.hpp"
#include "tools/run/family.hpp"

#ifndef HALYARD_INSTALLED_LIBRARIES
#define HALYARD_INSTALLED_LIBRARIES "../lib"
#endif

// NOLINTBEGIN(concurrency-mt-unsafe): halyard-run has one thread
namespace halyard::run {
namespace {

bool has_devices_that_pin_memory() {
  std::error_code absent;
  const std::filesystem::directory_iterator rdma{"/sys/class/infiniband", absent};
  return rdma != std::filesystem::directory_iterator{} ||
         std::filesystem::exists("/dev/nvidiactl", absent) ||
         std::filesystem::exists("/dev/kfd", absent);
}

std::string random_digits(std::size_t count) {
  std::string bytes(count / 2, '\0');
  if (::getentropy(bytes.data(), bytes.size()) != 0)
    throw std::system_error{errno, std::generic_category(), "getentropy"};
  return boost::algorithm::hex_lower(bytes);
}

[[noreturn]] void exec_rank(const RankSetup& setup, const FileDescriptor& report) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  restore_users_signals();
  if (setup.processors != nullptr) ::sched_setaffinity(0, sizeof(cpu_set_t), setup.processors);
  const int nothing = setup.rank == 0 ? -1 : ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (nothing >= 0) ::dup2(nothing, STDIN_FILENO);
  ::dup2(setup.output.number(), STDOUT_FILENO);
  ::dup2(setup.errors.number(), STDERR_FILENO);
  ::fcntl(setup.pmi.number(), F_SETFD, 0);
  ::setenv("PMI_FD", std::to_string(setup.pmi.number()).c_str(), 1);
  ::setenv("PMI_RANK", std::to_string(setup.rank).c_str(), 1);
  ::setenv("PMI_SIZE", std::to_string(setup.ranks).c_str(), 1);
  ::setenv("HALYARD_LOCAL_RANK", std::to_string(setup.rank).c_str(), 1);
  ::setenv("HALYARD_LOCAL_SIZE", std::to_string(setup.ranks).c_str(), 1);
  if (setup.replacement != 0)
    ::setenv(bootstrap::kReplacementVariable, std::to_string(setup.replacement).c_str(), 1);

  std::vector<std::string> words = setup.command;
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execvp(pointers.front(), pointers.data());
  // As with mpirun, a program in the working directory needs no "./".
  if (errno == ENOENT) ::execv(pointers.front(), pointers.data());
  const int error = errno;
  [[maybe_unused]] const auto written = ::write(report.number(), &error, sizeof error);
  ::_exit(1);
}

}  // namespace

CannotRun::CannotRun(const std::string& program, int error)
    : runtime_error{"cannot run '" + program + "': " + std::generic_category().message(error)},
      status{error == ENOENT ? 127 : 126} {}

void trace_into(const std::string& path) {
  const int file =
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0)
    throw std::system_error{errno, std::generic_category(), "cannot write '" + path + "'"};
  ::close(file);
  ::setenv("HALYARD_TRACE", path.c_str(), 1);
}

// Only a preloaded library wins over a program's DT_RPATH.
void preload_mpich_abi() {
  namespace fs = std::filesystem;
  const auto under = [](const char* libraries) {
    const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
    return (programs / libraries / "halyard/mpich/libmpi.so.12").lexically_normal().string();
  };
  const std::string installed = under(HALYARD_INSTALLED_LIBRARIES);
  const std::string library = fs::exists(installed) ? installed : under("../lib");  // A build tree
  // The loader would only warn of these two faults, and the program would run on MPICH.
  if (!fs::exists(library)) throw std::runtime_error{"--abi mpich needs '" + installed + "'"};
  if (library.find_first_of(" :") != std::string::npos) {
    throw std::runtime_error{"--abi mpich cannot preload '" + library +
                             "', because its path has a space or a colon"};
  }
  // The user's come first, since a profiler among them wraps the MPI functions.
  const char* others = std::getenv("LD_PRELOAD");
  ::setenv("LD_PRELOAD", (others == nullptr ? library : others + (':' + library)).c_str(), 1);
}

void prepare_to_spawn(bool has_restarts) {
  // Opens any closed standard stream, whose number a pipe would otherwise take.
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (::fcntl(number, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  constexpr rlim_t plenty = 65536;
  descriptors.rlim_cur = std::max(descriptors.rlim_cur, std::min(descriptors.rlim_max, plenty));
  ::setrlimit(RLIMIT_NOFILE, &descriptors);

  // A rank of another halyard-run may have started this one.
  ::unsetenv(bootstrap::kReplacementVariable);
  ::unsetenv(bootstrap::kRestartTicketVariable);
  if (has_restarts) {
    const bootstrap::Venue ticket{.secret = random_digits(bootstrap::Venue::kSecretSize),
                                  .hosts = "halyard/restart"};
    ::setenv(bootstrap::kRestartTicketVariable, ticket.text().c_str(), 1);
  }
  ::unsetenv("TORCHELASTIC_RUN_ID");     // It would make the ranks look for another launcher.
  ::setenv("PYTHONUNBUFFERED", "1", 0);  // Python's buffer would die with a rank that is ended.
  // UCX's memory hooks serve only devices that pin memory, and can add 0.4 s to each rank's start.
  if (!has_devices_that_pin_memory()) ::setenv("UCX_MEM_MMAP_HOOK_MODE", "none", 0);
}

std::pair<FileDescriptor, FileDescriptor> make_pipe() {
  std::array<int, 2> ends{-1, -1};
  [[maybe_unused]] const int result = ::pipe2(ends.data(), O_CLOEXEC);
  return {FileDescriptor{ends[0], "pipe"}, FileDescriptor{ends[1], "pipe"}};
}

std::pair<FileDescriptor, FileDescriptor> make_output_channel() {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  const int master = ::isatty(STDOUT_FILENO) != 0 ? ::posix_openpt(flags) : -1;
  if (master < 0) return make_pipe();
  FileDescriptor ours{master, "posix_openpt"};
  const int slave = ::unlockpt(master) == 0 ? ::open(::ptsname(master), flags) : -1;
  if (slave < 0) return make_pipe();
  termios modes{};
  ::tcgetattr(slave, &modes);
  modes.c_oflag &= ~tcflag_t{OPOST};  // The real terminal translates line ends.
  ::tcsetattr(slave, TCSANOW, &modes);
  if (winsize size{}; ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
    ::ioctl(slave, TIOCSWINSZ, &size);
  return {std::move(ours), FileDescriptor{slave, "open"}};
}

pid_t spawn(const RankSetup& setup) {
  auto [reader, report] = make_pipe();
  const pid_t child = ::fork();
  if (child < 0) throw std::system_error{errno, std::generic_category(), "fork"};
  if (child == 0) exec_rank(setup, report);
  report = FileDescriptor{};
  int error = 0;
  if (::read(reader.number(), &error, sizeof error) > 0)
    throw CannotRun{setup.command.front(), error};
  return child;
}

}  // namespace halyard::run
// NOLINTEND(concurrency-mt-unsafe)

#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace test {
namespace {

constexpr std::string_view kChildFlag = "--child-process";

std::intptr_t anchor() { return reinterpret_cast<std::intptr_t>(&run_if_child); }

void wait_until(pid_t child, int state) {
  siginfo_t info{};
  EXPECT(::waitid(P_PID, static_cast<id_t>(child), &info, state | WNOWAIT) == 0);
}

}  // namespace

void expect(bool holds, const char* text, const char* file, int line) {
  if (!holds) throw std::logic_error{file + (':' + std::to_string(line)) + ": expected " + text};
}

std::string name_function(void (*function)()) {
  return std::to_string(reinterpret_cast<std::intptr_t>(function) - anchor());
}

void (*find_function(const std::string& name))() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the number came from another process
  return reinterpret_cast<void (*)()>(anchor() + std::stol(name));
}

void Line::tell(const std::string& word) const {
  EXPECT(::send(socket_, word.data(), word.size(), MSG_NOSIGNAL) > 0);
}

std::string Line::hear() const {
  std::array<char, 4096> word{};
  const ssize_t size = ::recv(socket_, word.data(), word.size(), 0);
  if (size <= 0) throw std::runtime_error{"the other process has gone"};
  return {word.data(), static_cast<std::size_t>(size)};
}

bool Line::has_word() const {
  pollfd event{.fd = socket_, .events = POLLIN, .revents = 0};
  return ::poll(&event, 1, 0) == 1;
}

Process::Process(Main main, const Arguments& arguments, const Arguments& launcher)
    : Process{start(main, arguments, launcher)} {}

Process::Started Process::start(Main main, const Arguments& arguments, const Arguments& launcher) {
  std::array<int, 2> ends{};
  EXPECT(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
  ::fcntl(ends[0], F_SETFD, FD_CLOEXEC);

  Arguments words = launcher;
  words.insert(words.end(),
               {std::filesystem::read_symlink("/proc/self/exe"), std::string{kChildFlag},
                name_function(reinterpret_cast<void (*)()>(main)), std::to_string(ends[1])});
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  pid_t id = 0;
  EXPECT(::posix_spawnp(&id, pointers[0], nullptr, nullptr, pointers.data(), environ) == 0);
  ::close(ends[1]);
  return {.socket = ends[0], .id = id};
}

Process::~Process() {
  if (id_ != 0) {
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }
  ::close(socket());
}

bool Process::succeeded() {
  int status = -1;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  return status == 0;
}

void Process::kill() const {
  EXPECT(id_ != 0 && ::kill(id_, SIGKILL) == 0);
  wait_until(id_, WEXITED);
}

void Process::stop() const {
  EXPECT(id_ != 0 && ::kill(id_, SIGSTOP) == 0);
  await_stop();
}

void Process::await_stop() const { wait_until(id_, WSTOPPED | WEXITED); }

void Process::resume() const { EXPECT(id_ != 0 && ::kill(id_, SIGCONT) == 0); }

std::optional<int> run_if_child(int argc, char** argv) {
  if (argc < 4 || argv[1] != kChildFlag) return std::nullopt;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    const Line parent{std::stoi(argv[3])};
    reinterpret_cast<Process::Main>(find_function(argv[2]))(parent, {argv + 4, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "child process: " << error.what() << '\n';
    return 1;
  }
}

std::size_t resident_bytes() {
  std::size_t virtual_pages = 0;
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> virtual_pages >> pages;
  return pages * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

std::size_t open_descriptors() {
  return static_cast<std::size_t>(
      std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}));
}

std::chrono::duration<double> cpu_time() {
  return std::chrono::duration<double>{static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
}

long times_slept() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;  // NOLINT(cppcoreguidelines-pro-type-union-access): glibc's layout
}

}  // namespace test

#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

/// An assertion that also works in a child process, and inside a coroutine.
#define EXPECT(...) ::test::expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

namespace test {

inline constexpr const char* kDefaultKey = "the default key of the tests";

/// Throws unless `holds`.
void expect(bool holds, const char* text, const char* file, int line);

/// A line to another process that does not go through Halyard. Waiting on it does not poll UCX.
class Line {
 public:
  explicit Line(int socket) : socket_{socket} {}
  void tell(const std::string& word = "go") const;
  /// Throws if the other process has gone.
  std::string hear() const;  // NOLINT(modernize-use-nodiscard): often only a signal
  [[nodiscard]] bool has_word() const;

 protected:
  [[nodiscard]] int socket() const { return socket_; }

 private:
  int socket_;
};

using Arguments = std::vector<std::string>;

/// Runs a function in a new run of the test program, which inherits no thread and no connection.
/// The child dies with this object or this process.
class Process : public Line {
 public:
  using Main = void (*)(const Line& parent, const Arguments& arguments);

  /// `launcher` is a command that runs the rest of its arguments, such as `unshare --net`.
  explicit Process(Main main, const Arguments& arguments = {}, const Arguments& launcher = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Waits for the end.
  bool succeeded();
  /// Returns once the child is dead, but leaves it a zombie.
  void kill() const;
  /// Returns once the child stands still.
  void stop() const;
  /// The same, for a child that stops itself.
  void await_stop() const;
  void resume() const;
  [[nodiscard]] pid_t id() const { return id_; }

 private:
  struct Started {
    int socket;
    pid_t id;
  };
  static Started start(Main main, const Arguments& arguments, const Arguments& launcher);
  explicit Process(Started started) : Line{started.socket}, id_{started.id} {}

  pid_t id_;
};

/// The exit status, if this run of the program is a `Process`.
std::optional<int> run_if_child(int argc, char** argv);

// A function's place in this program, which is the same in every run of it.
std::string name_function(void (*function)());
void (*find_function(const std::string& name))();

std::size_t resident_bytes();
std::size_t open_descriptors();
std::chrono::duration<double> cpu_time();
/// How often this process has gone to sleep.
long times_slept();

/// Freed memory stays resident under a sanitizer, and everything takes several times the CPU.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace test

#pragma once

#include <unistd.h>

#include <cstdint>
#include <utility>

#include "core/asio_errors.hpp"

namespace halyard {

/// Owns a file descriptor.
class FileDescriptor {
 public:
  FileDescriptor() = default;

  /// Takes the result of the system call `action`, and throws if that failed.
  FileDescriptor(int result, const char* action) : number_{result} {
    if (result < 0) throw system_error{last_system_error(), action};
  }

  FileDescriptor(FileDescriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor() {
    if (is_open()) ::close(number_);
  }

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }

  // For an eventfd or timerfd. A failure only means that it is already signalled, or already clear.
  void signal() const {
    const std::uint64_t one = 1;
    [[maybe_unused]] const auto written = ::write(number_, &one, sizeof one);
  }
  void clear() const {
    std::uint64_t count = 0;
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): it is non-blocking
    [[maybe_unused]] const auto read = ::read(number_, &count, sizeof count);
  }

 private:
  int number_ = -1;
};

}  // namespace halyard

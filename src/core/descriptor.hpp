#pragma once

#include <unistd.h>

#include <cstdint>
#include <utility>

#include "core/asio_errors.hpp"

namespace halyard {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;

  /// Takes the result of the system call `action`, and throws if that failed.
  Descriptor(int result, const char* action) : number_{result} {
    if (result < 0) throw system_error{last_system_error(), action};
  }

  Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }

  // For an eventfd or timerfd, where failure only means that it is already as wanted.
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

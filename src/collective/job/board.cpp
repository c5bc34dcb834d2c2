#include "collective/job/board.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <bit>
#include <cstddef>
#include <utility>

namespace halyard::collective {
namespace {

constexpr std::size_t kBitsPerWord = 64;
constexpr std::size_t kNameStart = offsetof(sockaddr_un, sun_path) + 1;

int new_socket() { return ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

bool send_byte(int socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return ::sendto(socket, "", 1, MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
                  static_cast<socklen_t>(kNameStart + size)) == 1;
}

std::size_t words_for(std::size_t seats) { return round_up(seats, kBitsPerWord) / kBitsPerWord; }

std::size_t watchers_offset(std::size_t seat, std::size_t seats) {
  return round_up(8 * (1 + seats), kSharingDistance) +
         (seat * round_up(8 * words_for(seats), kSharingDistance));
}

}  // namespace

// Bound with no name, it gets a fresh one that is in no file system.
Bell::Bell() : socket_{new_socket(), "socket"} {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  auto* any = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(descriptor(), any, sizeof address.sun_family) != 0 ||
      ::getsockname(descriptor(), any, &size) != 0) {
    throw system_error{last_system_error(), "naming a local socket"};
  }
  name_.assign(&address.sun_path[1], size - kNameStart);
}

void Bell::silence() const {
  for (char byte = 0; ::recv(descriptor(), &byte, 1, 0) >= 0;) {
  }
}

void Bell::ring(const std::string& name) const {
  if (send_byte(descriptor(), name) || errno != EAGAIN) return;
  // Rings that busy ranks have yet to hear count against the sender's socket.
  if (const int fresh = new_socket(); fresh >= 0)
    send_byte(Descriptor{fresh, "socket"}.number(), name);
}

std::size_t Board::segment_size(int seats) {
  return watchers_offset(static_cast<std::size_t>(seats), static_cast<std::size_t>(seats));
}

Board::Board(SharedSegment segment, int seat, Bell bell, std::vector<std::string> bell_names)
    : segment_{std::move(segment)},
      bell_{std::move(bell)},
      bell_names_{std::move(bell_names)},
      seat_{seat},
      words_{words_for(bell_names_.size())},
      own_watchers_{watchers_of(seat)} {}

Board::Word* Board::watchers_of(int seat) const {
  return segment_.at<Word>(watchers_offset(static_cast<std::size_t>(seat), bell_names_.size()));
}

void Board::ask_to_be_woken_by(int seat) const {
  const auto own = static_cast<std::size_t>(seat_);
  watchers_of(seat)[own / kBitsPerWord] |= std::uint64_t{1} << (own % kBitsPerWord);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void Board::ask_to_be_woken_by_anyone() const {
  for (int seat = 0; seat < std::ssize(bell_names_); ++seat) ask_to_be_woken_by(seat);
}

[[gnu::noinline]] void Board::wake(std::size_t word) const {
  for (std::uint64_t bits = own_watchers_[word].exchange(0); bits != 0; bits &= bits - 1) {
    bell_.ring(
        bell_names_[(word * kBitsPerWord) + static_cast<std::size_t>(std::countr_zero(bits))]);
  }
}

void Board::wake_all() const {
  for (const std::string& name : bell_names_) {
    if (name != bell_.name()) bell_.ring(name);
  }
}

void Board::announce_leave() const {
  news(1 + seat_) = 1;
  wake_all();
}

bool Board::has_left(int seat) const { return news(1 + seat) != 0; }

int Board::announce_death(int rank) const {
  std::uint64_t first = 0;
  if (!news(0).compare_exchange_strong(first, static_cast<std::uint64_t>(rank) + 1)) {
    return static_cast<int>(first - 1);
  }
  wake_all();
  return rank;
}

std::optional<int> Board::death() const {
  const std::uint64_t word = news(0);
  return word == 0 ? std::nullopt : std::optional{static_cast<int>(word - 1)};
}

}  // namespace halyard::collective

#include "collective/job/board.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <utility>

namespace halyard::collective {
namespace {

constexpr std::size_t kNameStart = offsetof(sockaddr_un, sun_path) + 1;

int new_socket() { return ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

bool send_byte(int socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return ::sendto(socket, "", 1, MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
                  static_cast<socklen_t>(kNameStart + size)) == 1;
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
  return sizeof(Word) + (static_cast<std::size_t>(seats) * (sizeof(Marks) + sizeof(Word)));
}

Board::Board(SharedSegment segment, int seat, Bells<Bell> bells,
             std::vector<Bells<std::string>> names)
    : segment_{std::move(segment)},
      bells_{std::move(bells)},
      names_{std::move(names)},
      seat_{seat} {}

void Board::watch(const Subject& subject) const {
  *subject.watchers |= std::uint64_t{1} << (static_cast<unsigned>(seat_) % kBits);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void Board::ask_to_be_woken() const { marks_of(seat_).sleeps = 1; }

[[gnu::noinline]] void Board::mark_for_watchers(const Subject& subject) const {
  const unsigned word = subject.topic / kBits;
  for_each_bit(subject.watchers->exchange(0), [&](unsigned first) {
    for (std::size_t seat = first; seat < names_.size(); seat += kBits) {
      Marks& marks = marks_of(static_cast<int>(seat));
      marks.topics[word] |= std::uint64_t{1} << (subject.topic % kBits);
      marks.words_in_use |= std::uint64_t{1} << word;
      if (marks.sleeps.exchange(0) != 0) bells_.wake_up.ring(names_[seat].wake_up);
    }
  });
}

void Board::wake_all() const {
  for (const Bells<std::string>& names : names_) {
    if (names.news != bells_.news.name()) bells_.news.ring(names.news);
  }
}

void Board::announce_leave() const {
  if (segment_.is_inherited()) return;
  news(1 + seat_) = 1;
  wake_all();
}

bool Board::has_left(int seat) const { return news(1 + seat) != 0; }

int Board::announce_death(int rank) const {
  if (segment_.is_inherited()) return rank;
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

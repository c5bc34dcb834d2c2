#include "tools/run/output.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <climits>
#include <utility>

#include "tools/run/family.hpp"

namespace halyard::run {
namespace {

constexpr std::size_t kLongestWholeLine = std::size_t{16} << 20U;

}  // namespace

void Sink::write(const void* writer, std::string_view text, std::string_view tag) {
  if (text.empty()) return;
  if (in_mid_line_ != nullptr && in_mid_line_ != writer) put("\n");
  if (tag.empty()) {
    put(text);
  } else {
    std::string tagged;
    for (bool starts_line = in_mid_line_ != writer; const char letter : text) {
      if (std::exchange(starts_line, letter == '\n')) tagged += tag;
      tagged += letter;
    }
    put(tagged);
  }
  in_mid_line_ = text.ends_with('\n') ? nullptr : writer;
}

// Writes pieces that cannot block once `ppoll` reports room, so that a stopped reader cannot hold
// up the handling of a signal.
void Sink::put(std::string_view text) {
  while (!text.empty() && !broken_) {
    pollfd room{.fd = descriptor_, .events = POLLOUT, .revents = 0};
    const timespec a_moment{.tv_sec = 0, .tv_nsec = 200'000'000};
    const int ready = ::ppoll(&room, 1, &a_moment, &open_signal_mask());
    if (ready <= 0) {
      broken_ = ready == 0 && ending_signal() != 0;
      continue;
    }
    const ssize_t written =
        ::write(descriptor_, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
    if (written >= 0) text.remove_prefix(static_cast<std::size_t>(written));
    broken_ = written < 0 && errno != EAGAIN && errno != EINTR;
    if (broken_ && errno != EPIPE) write_error_ = errno;
  }
}

Output::Output(FileDescriptor pipe, Sink& sink, std::optional<Clock::duration> patience,
               std::string tag)
    : pipe_{std::move(pipe)}, sink_{&sink}, patience_{patience}, tag_{std::move(tag)} {
  ::fcntl(descriptor(), F_SETFL, O_NONBLOCK);
}

bool Output::pass_on() {
  if (!pipe_.is_open()) return false;
  std::array<char, 65536> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): read fills it
  ssize_t size = ::read(descriptor(), buffer.data(), buffer.size());
  if (size < 0 && errno == EIO) size = 0;  // That is how a pseudo-terminal ends.
  if (size < 0) return false;
  const std::string_view fresh{buffer.data(), static_cast<std::size_t>(size)};
  held_ += fresh;
  const std::size_t unfinished = fresh.size() - (fresh.rfind('\n') + 1);
  std::size_t ready = unfinished == fresh.size() ? 0 : held_.size() - unfinished;
  if (size == 0 || held_.size() > kLongestWholeLine) ready = held_.size();
  sink_->write(this, std::string_view{held_}.substr(0, ready), tag_);
  held_.erase(0, ready);
  if (held_.size() <= fresh.size()) held_since_ = Clock::now();
  pass_on_prompt();
  // If the sink's reader has gone, the rank should get a broken pipe, as it would without
  // halyard-run.
  if (size == 0 || sink_->broken()) pipe_ = FileDescriptor{};
  return size != 0;
}

void Output::pass_on_prompt() {
  if (!patience_ || held_.empty()) return;
  if (sink_->is_in_line_of(this) || Clock::now() >= held_since_ + *patience_)
    sink_->write(this, std::exchange(held_, {}), tag_);
}

// Reads repeatedly, since a pseudo-terminal gives only 4 KiB of its 68 at a time. The bound is for
// a writer that never pauses.
void Output::catch_up() {
  for (int reads = 0; reads < 32 && pass_on(); ++reads) {
  }
}

void Output::finish() {
  while (pass_on()) {
  }
  sink_->write(this, std::exchange(held_, {}), tag_);
  pipe_ = FileDescriptor{};
}

}  // namespace halyard::run

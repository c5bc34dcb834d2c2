#include "trace/recorder.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "core/log.hpp"
#include "core/random.hpp"
#include "core/thread.hpp"
#include "trace/file.hpp"
#include "trace/timeline.hpp"

namespace halyard::trace {
namespace {

using namespace std::chrono_literals;

// A process that is killed loses the events of this time at most.
constexpr std::chrono::nanoseconds kWriteInterval = 100ms;
constexpr std::size_t kLongestText = std::size_t{256} << 10U;

struct Recorders {
  std::mutex mutex;
  std::set<Recorder*> all;
};

// For a program that exits without destroying its workers.
[[gnu::destructor]] void flush_recorders_at_exit() {
  if (!is_in_use) return;
  auto& recorders = per_process<Recorders>();
  const std::scoped_lock lock{recorders.mutex};
  for (Recorder* recorder : recorders.all) recorder->flush();
}

std::string name_this_process() {
  utsname host{};
  ::uname(&host);
  return concat("process ", ::getpid(), " on ", host.nodename);
}

// Process ids would not do: hosts have the same ones, and a process may have several workers.
std::uint32_t random_process_id() { return static_cast<std::uint32_t>(random_token() >> 34U) + 1; }

std::int64_t shift_to(std::int64_t origin) {
  // Any delay between the two readings makes the difference too small.
  std::int64_t difference = INT64_MIN;
  for (int attempt = 0; attempt < 16; ++attempt) {
    const std::chrono::nanoseconds today = std::chrono::system_clock::now().time_since_epoch();
    difference = std::max(difference, today.count() - now());
  }
  return difference - origin;
}

}  // namespace

Recorder::Recorder(const std::string& path)
    : file_{File::at(path)},
      shift_{shift_to(file_.origin())},
      timeline_{std::make_unique<Timeline>(random_process_id(), shift_)} {
  timeline_->set_name(name_this_process(), 0);
  writer_->thread = start_thread([this] { run(); });
  is_in_use = true;
  auto& recorders = per_process<Recorders>();
  const std::scoped_lock lock{recorders.mutex};
  recorders.all.insert(this);
}

Recorder::~Recorder() {
  if (provenance_.is_inherited()) {
    std::ignore = writer_.release();
    std::ignore = timeline_.release();
    return;
  }
  auto& recorders = per_process<Recorders>();
  {
    const std::scoped_lock lock{recorders.mutex, writer_->mutex};
    recorders.all.erase(this);
    writer_->stops = true;
  }
  writer_->changed.notify_all();
  writer_->thread.join();
}

void Recorder::add_rank(int rank) {
  if (provenance_.is_inherited()) return;
  ranks_ += concat(ranks_.empty() ? "rank " : " and ", rank);
  const std::scoped_lock lock{writer_->busy};
  timeline_->set_name(concat(ranks_, " (", name_this_process(), ')'), rank);
}

// Makes sure that the events up to the next look fit.
[[gnu::noinline]] void Recorder::make_room(std::uint64_t place) {
  if (place == formatted_ || provenance_.is_inherited()) return;
  std::unique_lock lock{writer_->mutex};
  writer_->is_due = true;
  writer_->changed.notify_all();
  writer_->changed.wait(lock, [&] { return place + kBetweenLooks - formatted_ <= kCapacity; });
}

void Recorder::run() {
  std::unique_lock lock{writer_->mutex};
  for (bool is_last = false; !is_last;) {
    writer_->changed.wait_for(lock, kWriteInterval,
                              [&] { return writer_->is_due || writer_->stops; });
    writer_->is_due = false;
    is_last = writer_->stops;
    lock.unlock();
    flush();
    lock.lock();
    writer_->changed.notify_all();
  }
}

void Recorder::flush() {
  if (provenance_.is_inherited()) return;
  const std::scoped_lock lock{writer_->busy};
  const std::int64_t time = now();
  const std::uint64_t end = recorded_.load(std::memory_order_acquire);
  try {
    timeline_->set_shift(shift_);
    for (std::uint64_t next = formatted_; next != end && !has_failed_; ++next) {
      timeline_->add(ring_[next % kCapacity]);
      if (timeline_->size() >= kLongestText) write_text();
    }
    if (!has_failed_) timeline_->show_pending(time - (kWriteInterval.count() / 2));
    write_text();
  } catch (const std::bad_alloc&) {
    has_failed_ = true;
  }
  formatted_ = end;
}

void Recorder::write_text() {
  timeline_->flush([this](std::string_view text) {
    if (has_failed_ || file_.append(text)) return;
    has_failed_ = true;
    log(LogLevel::error, "the trace ends here: ", last_system_error().message());
  });
}

}  // namespace halyard::trace

#include "transfer/region_store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <map>

namespace halyard::transfer {

class RegionStore::File {
 public:
  [[nodiscard]] const SharedFile& shared_file() const { return file_; }

  /// Returns the range's start.
  std::uint64_t append(std::size_t size) {
    free_again();
    const std::uint64_t start = file_.handle().size;
    file_.grow_by(size);
    ends_by_start_.emplace(start, start + size);
    return start;
  }

  void remove(std::uint64_t start) {
    free_again();
    const std::uint64_t size = ends_by_start_.extract(start).mapped() - start;
    if (size >= kLeastFreedAgain) removed_.push_back({start, size, Clock::now()});
    if (++removed_since_sweep_ >= std::max(kFewestBetweenSweeps, ends_by_start_.size())) sweep();
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Removed {
    std::uint64_t start;
    std::uint64_t size;
    Clock::time_point time;
  };

  static constexpr std::size_t kFewestBetweenSweeps = 256;
  static constexpr std::size_t kLeastFreedAgain = std::size_t{64} << 10U;
  static constexpr std::chrono::milliseconds kTimeToFinishACopy{100};

  // Frees removed ranges a second time, because a peer that was still copying has made the kernel
  // allocate their pages again.
  void free_again() {
    for (; !removed_.empty() && Clock::now() >= removed_.front().time + kTimeToFinishACopy;
         removed_.pop_front()) {
      file_.free_pages(removed_.front().start, removed_.front().size);
    }
  }

  // Frees all gaps, for what `free_again` misses: small ranges, and peers that were stopped for
  // longer.
  void sweep() {
    removed_since_sweep_ = 0;
    std::uint64_t gap = 0;
    for (const auto& [start, end] : ends_by_start_) {
      if (gap != start) file_.free_pages(gap, start - gap);
      gap = end;
    }
    file_.free_pages(gap, file_.handle().size - gap);
  }

  SharedFile file_ = SharedFile::create();
  std::map<std::uint64_t, std::uint64_t> ends_by_start_;
  std::deque<Removed> removed_;
  std::size_t removed_since_sweep_ = 0;
};

const SharedFile& RegionStore::Range::shared_file() const { return file->shared_file(); }

RegionStore::Range RegionStore::take(std::size_t size) {
  const std::scoped_lock lock{mutex_};
  if (!pipe_end_.is_open()) {
    std::array<int, 2> ends{};
    const int result = ::pipe2(ends.data(), O_CLOEXEC);
    pipe_end_ = FileDescriptor{result == 0 ? ends[1] : -1, "pipe2"};
    ::close(ends[0]);
    struct stat status{};
    ::fstat(pipe_end_.number(), &status);
    pipe_ = {pipe_end_.number(), status.st_ino};
  }
  const bool fits = newest_ != nullptr && newest_->shared_file().can_grow_by(size);
  const std::shared_ptr<File> file = fits ? newest_ : std::make_shared<File>();
  const std::uint64_t start = file->append(size);
  newest_ = file;
  return {file, file->shared_file().handle(), start, pipe_};
}

Pages RegionStore::map(const Range& range) {
  try {
    return range.shared_file().map(range.start, range.handle.size - range.start,
                                   SharedFile::Permission::read_write);
  } catch (...) {
    give_back(range);
    throw;
  }
}

void RegionStore::give_back(const Range& range) {
  range.shared_file().free_pages(range.start, range.handle.size - range.start);
  const std::scoped_lock lock{mutex_};
  range.file->remove(range.start);
}

}  // namespace halyard::transfer

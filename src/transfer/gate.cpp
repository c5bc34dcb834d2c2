#include "transfer/gate.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string>
#include <string_view>
#include <utility>

#include "core/process.hpp"
#include "memory/shared_segment.hpp"

namespace halyard::transfer {
namespace {

// True only if the thread is certainly in no system call: it is stopped, frozen with its cgroup, or
// dead.
bool stands_still(pid_t thread) {
  if (::kill(thread, 0) != 0 && errno == ESRCH) return true;
  if (std::string_view{"TtZX"}.find(state_of_process(thread).letter) != std::string_view::npos)
    return true;
  std::string sleeps_in;
  file_reader(concat("/proc/", thread, "/wchan")) >> sleeps_in;
  return sleeps_in == "do_freezer_trap" || sleeps_in == "get_signal";
}

// The last byte of a gate's range. Such a lock belongs to the open file, which a mapping keeps.
struct flock lock_of(const SharedFile::Handle& gate, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(gate.size - 1);
  lock.l_len = 1;
  return lock;
}

// False only if no process can write through the gate. A thread id does not tell that, because it
// passes to another program by exec or by reuse.
bool may_be_mapped(const RegionStore::Range& gate) {
  struct flock lock = lock_of(gate.handle, F_WRLCK);
  return ::fcntl(gate.shared_file().descriptor(), F_OFD_GETLK, &lock) != 0 ||
         lock.l_type != F_UNLCK;
}

}  // namespace

void Gate::announce_writer(const SharedFile& file) {
  struct flock lock = lock_of(file.handle(), F_RDLCK);
  if (::fcntl(file.descriptor(), F_OFD_SETLK, &lock) != 0)
    throw system_error{Error::path_unavailable, "a grant needs a lock on its shared file"};
}

std::size_t Gate::range_size(std::size_t table_size) {
  return round_up(sizeof(Gate) + table_size, page_size());
}

OwnGate::OwnGate(std::shared_ptr<RegionStore> store, const std::vector<std::byte>& table)
    : store_{std::move(store)},
      range_{store_->take(Gate::range_size(table.size()))},
      pages_{store_->map(range_)} {
  std::ranges::copy(table, Gate::table_in(pages_));
  Gate::at(pages_).is_open = true;
}

OwnGate::~OwnGate() {
  if (!provenance_.is_inherited()) store_->give_back(range_);
}

// A writer looks at `is_open` after it has filled its list, so a list that is used was filled
// before it is spoilt here.
void OwnGate::close() {
  if (provenance_.is_inherited()) return;
  Gate& gate = Gate::at(pages_);
  gate.is_open = false;
  for (Gate::Slot& slot : gate.slots) {
    if (slot.thread == 0) continue;
    for (iovec& target : slot.targets) std::atomic_ref{target.iov_len} = Gate::kSpoilt;
  }
}

bool OwnGate::has_writers() const {
  return !provenance_.is_inherited() &&
         std::ranges::any_of(Gate::at(pages_).slots,
                             [](const Gate::Slot& slot) {
                               const pid_t thread = slot.thread;
                               return thread > 0 && !stands_still(thread);
                             }) &&
         may_be_mapped(range_);
}

}  // namespace halyard::transfer

#include "transfer/mapped_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>
#include <utility>

#include "core/explained.hpp"
#include "core/process.hpp"
#include "core/text.hpp"
#include "memory/cuda/allocation.hpp"
#include "transfer/control.hpp"

namespace halyard::transfer {
namespace {

constexpr std::size_t kDetachedAtATime = std::size_t{2} << 20U;

// MADV_POPULATE_WRITE, which older headers lack.
constexpr int kPopulateWrite = 23;

// Makes the kernel copy each page of a private mapping, and changes no byte.
bool force_copies(std::byte* start, std::size_t size) {
  if (::madvise(start, size, kPopulateWrite) == 0) return true;
  if (errno != EINVAL) return false;
  for (std::size_t at = 0; at < size; at += page_size()) {  // Before Linux 5.14.
    const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(start + at)};
    for (std::uint64_t value = word.load(); !word.compare_exchange_weak(value, value);) {
    }
  }
  return true;
}

// VmPin counts the pages that RDMA has pinned, and io_uring's for a process without CAP_IPC_LOCK.
// The kernel does not say which pages they are.
bool process_has_pinned_pages() {
  std::ifstream status = file_reader("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmPin:") return status >> word && word != "0";
  }
  return false;
}

}  // namespace

MappedMemory::MappedMemory(std::shared_ptr<RegionStore> store, std::size_t size)
    : store_{std::move(store)},
      range_{store_->take(Control::range_size(size))},
      pages_{store_->map(range_)},
      size_{size} {
  Control& control = Control::at_end_of(pages_);
  control.pipe = range_.pipe;
  control.stage = Control::Stage::open;
}

MappedMemory::~MappedMemory() {
  if (provenance_.is_inherited()) return;
  Control::at_end_of(pages_).stage = Control::Stage::abandoned;
  store_->give_back(range_);
}

std::size_t MappedMemory::data_size() const { return round_up(size_, page_size()); }

void MappedMemory::revoke() const {
  if (!provenance_.is_inherited()) Control::at_end_of(pages_).stage = Control::Stage::closed;
}

bool MappedMemory::has_writers() const {
  if (detached_ == data_size() || provenance_.is_inherited()) return false;
  const Control& control = Control::at_end_of(pages_);
  return control.unnamed_writers != 0 ||
         std::ranges::any_of(control.writers, [](std::int32_t process) {
           return process != 0 && !has_exited(process);
         });
}

bool MappedMemory::may_be_pinned() const {
  return !is_copy_on_write_ && (process_has_pinned_pages() ||
                                cuda::allocation_at(pages_.get()).kind == MemoryKind::pinned);
}

// A copy made here would miss what the owner's other threads write meanwhile. The kernel's copy on
// write misses nothing.
void MappedMemory::detach_some() {
  const auto refuse = [] {
    throw system_error{Error::out_of_memory,
                       "a peer stands still in a write, and the region's pages cannot be replaced"};
  };
  if (!is_copy_on_write_) {
    Control::at_end_of(pages_).stage = Control::Stage::abandoned;
    Pages own;
    if (attempt([&] { own = range_.shared_file().map_copy_on_write(range_.start, data_size()); }) ||
        !move_pages_to(pages_.get(), std::move(own))) {
      refuse();
    }
    is_copy_on_write_ = true;
  }
  const std::size_t size = std::min(kDetachedAtATime, data_size() - detached_);
  if (!force_copies(pages_.get() + detached_, size)) refuse();
  range_.shared_file().free_pages(range_.start + detached_, size);
  detached_ += size;
}

}  // namespace halyard::transfer

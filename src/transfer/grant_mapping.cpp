#include "transfer/grant_mapping.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <halyard/memory/buffer.hpp>
#include <tuple>
#include <utility>

#include "core/thread.hpp"
#include "device/copy_pieces.hpp"
#include "memory/measure.hpp"
#include "transfer/gate.hpp"

namespace halyard::transfer {
namespace {

constexpr std::size_t kRecentMappings = 8;
// A revocation waits for one copy by the kernel, so that must be short.
constexpr std::size_t kBytesPerCopy = std::size_t{1} << 20U;

pid_t own_thread() { return static_cast<pid_t>(::syscall(SYS_gettid)); }

// Copies within this process, which needs no permission. It avoids libc's functions, in which a
// sanitizer would read the list that the owner changes.
bool copy_by_kernel(pid_t thread, std::span<const iovec> to, std::span<const iovec> from,
                    std::size_t size) {
  const auto copies_all = [&](long call, std::span<const iovec> local,
                              std::span<const iovec> pinned) {
    return std::cmp_equal(
        ::syscall(call, thread, local.data(), local.size(), pinned.data(), pinned.size(), 0), size);
  };
  // Pinning the source is faster, but some memory cannot be pinned.
  return copies_all(SYS_process_vm_readv, to, from) || copies_all(SYS_process_vm_writev, from, to);
}

// A sandbox may forbid the call, or imitate it without checking the whole list first.
void require_kernel_copies() {
  std::array<char, 2> bytes{1, 0};
  const std::array<iovec, 2> from{{{&bytes.front(), 1}, {&bytes.front(), 1}}};
  const std::array<iovec, 2> to{{{&bytes.back(), 1}, {&bytes.back(), Gate::kSpoilt}}};
  const pid_t thread = own_thread();
  if (copy_by_kernel(thread, to, from, 2) || bytes.back() != 0 ||
      !copy_by_kernel(thread, std::span{to}.first(1), std::span{from}.first(1), 1))
    throw system_error{Error::path_unavailable, "a grant needs process_vm_readv"};
}

void require_open(const Gate& gate) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!gate.is_open) throw system_error{Error::no_such_region};
}

struct FreeSlot {
  void operator()(Gate::Slot* slot) const { slot->thread = 0; }
};

std::unique_ptr<Gate::Slot, FreeSlot> claim_slot(Gate& gate, pid_t thread) {
  for (;; ::sched_yield()) {
    require_open(gate);
    for (Gate::Slot& slot : gate.slots) {
      if (std::int32_t free = 0; slot.thread.compare_exchange_strong(free, thread))
        return std::unique_ptr<Gate::Slot, FreeSlot>{&slot};
    }
  }
}

/// Writes as many blocks as one slot has room for, and returns how many.
std::size_t write_through(Gate& gate, pid_t thread, std::byte* region,
                          std::span<const WriteBlock> blocks) {
  const auto slot = claim_slot(gate, thread);
  // In a freed gate all slots look free, and this list may be one that another thread is about to
  // use.
  require_open(gate);
  decltype(Gate::Slot::targets) sources{};
  const std::size_t count = std::min(blocks.size(), sources.size());
  std::size_t runs = 0;
  std::size_t size = 0;
  for (const void* run_end = nullptr; const WriteBlock& block : blocks.first(count)) {
    const MutableView source = target_of(block);
    // The kernel pins a long run faster than its parts.
    if (source.data() != run_end) sources.at(runs++).iov_base = source.data();
    sources.at(runs - 1).iov_len += source.size();
    run_end = source.subview(source.size()).data();
    iovec& target = slot->targets.at(static_cast<std::size_t>(&block - blocks.data()));
    target.iov_base = region + block.offset;
    std::atomic_ref{target.iov_len}.store(source.size(), std::memory_order_relaxed);
    size += source.size();
  }
  require_open(gate);
  if (copy_by_kernel(thread, std::span{slot->targets}.first(count), std::span{sources}.first(runs),
                     size))
    return count;
  require_open(gate);
  throw system_error{Error::bad_argument, "the kernel could not copy the data of a write"};
}

/// The kernel cannot read a device's memory. Points such blocks to copies, which the result holds.
Buffer move_to_host(std::vector<WriteBlock>& blocks) {
  std::vector<ConstView> on_device;
  for (const WriteBlock& block : blocks) {
    if (is_on_device(block.data)) on_device.push_back(block.data);
  }
  if (on_device.empty()) return {};
  Buffer copies{MemoryKind::host, kBytesPerCopy};
  MutableView rest = copies;
  copy_pieces({&rest, 1}, on_device);
  for (WriteBlock& block : blocks) {
    if (!is_on_device(block.data)) continue;
    block.data = rest.subview(0, block.data.size());
    rest = rest.subview(block.data.size());
  }
  return copies;
}

}  // namespace

std::shared_ptr<const Mapping> RecentMappings::region_of(const Description& grant,
                                                         const GrantTerms& terms) {
  const Description wanted{
      .size = terms.region_size, .read_only = grant.read_only, .segment = grant.segment};
  const auto key = [](const Description& region) {
    return std::tie(region.segment.inode, region.segment.size, region.size, region.read_only);
  };
  const auto found = std::ranges::find_if(
      newest_last_, [&](const Entry& entry) { return key(entry.region) == key(wanted); });
  if (found != newest_last_.end()) {
    std::rotate(found, found + 1, newest_last_.end());
  } else {
    newest_last_.push_back({wanted, std::make_shared<const Mapping>(wanted)});
    if (newest_last_.size() > kRecentMappings) newest_last_.erase(newest_last_.begin());
  }
  return newest_last_.back().mapping;
}

GrantMapping::GrantMapping(const Description& grant, const GrantTerms& terms,
                           RecentMappings& recent)
    : region_{recent.region_of(grant, terms)},
      region_size_{terms.region_size},
      most_per_access_{terms.most_per_access},
      gate_{map_range(terms.gate, Gate::range_size(terms.table_size), grant.read_only,
                      grant.read_only ? nullptr : Gate::announce_writer)} {
  if (!grant.read_only) require_kernel_copies();
  // An owner that has revoked the grant meanwhile may have freed the table.
  if (!Gate::at(gate_).is_open) return;
  auto table = ExtentTable::decode({Gate::table_in(gate_), terms.table_size}, region_size_);
  std::atomic_thread_fence(std::memory_order_acquire);
  if (!Gate::at(gate_).is_open) return;
  if (!table || table->size() != grant.size) throw system_error{Error::protocol_violation};
  table_ = std::move(*table);
}

std::size_t GrantMapping::copy_some(Batch& batch, bool writes, std::size_t most) const {
  std::size_t copied = 0;
  std::size_t parts = 0;
  do {
    require_open(Gate::at(gate_));
    std::vector<WriteBlock> blocks;
    for (const WriteBlock& block :
         batch.take_for_one_access(std::min({most, kBytesPerCopy, most_per_access_}))) {
      ConstView rest = block.data;
      if (!Extent{block.offset, rest.size()}.lies_within(table_.size()))
        throw system_error{Error::no_such_region};
      table_.translate({block.offset, rest.size()}, [&](Extent part) {
        blocks.push_back({part.offset, rest.subview(0, part.size)});
        rest = rest.subview(part.size);
      });
      copied += block.data.size();
    }
    parts += blocks.size();
    writes ? write(std::move(blocks)) : read(std::move(blocks));
  } while (copied + (parts * kBlockWeight) < most && !batch.is_spent());
  return copied;
}

void GrantMapping::read(std::vector<WriteBlock> blocks) const {
  Batch batch{std::move(blocks)};
  while (!batch.check_some(region_size_)) {
  }
  do {
    region_->copy_some(batch, false, kBytesPerCopy);
  } while (!batch.is_spent());
  require_open(Gate::at(gate_));  // The owner does not wait for a reader.
}

void GrantMapping::write(std::vector<WriteBlock> blocks) const {
  const Buffer copies = move_to_host(blocks);
  const pid_t thread = own_thread();
  region_->use([&](std::byte* region) {
    // The owner would have to wait for a signal handler that ran while this thread holds a slot.
    const BlockedSignals blocked;
    for (std::span<const WriteBlock> rest = blocks; !rest.empty();)
      rest = rest.subspan(write_through(Gate::at(gate_), thread, region, rest));
  });
}

}  // namespace halyard::transfer

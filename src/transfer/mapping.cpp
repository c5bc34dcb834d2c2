#include "transfer/mapping.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/process.hpp"
#include "core/text.hpp"
#include "device/copy_pieces.hpp"
#include "memory/measure.hpp"
#include "transfer/control.hpp"

namespace halyard::transfer {
namespace {

/// Shows the owner that this process is writing, for a scope.
class Writing {
 public:
  Writing(Control& control, std::int32_t process) : control_{control} {
    for (std::atomic<std::int32_t>& place : control.writers) {
      std::int32_t free = 0;
      if (!place.compare_exchange_strong(free, process)) continue;
      place_ = &place;
      return;
    }
    ++control.unnamed_writers;
  }
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;
  ~Writing() { place_ != nullptr ? place_->store(0) : void(--control_.unnamed_writers); }

 private:
  Control& control_;
  std::atomic<std::int32_t>* place_ = nullptr;
};

}  // namespace

/// Detects that a region's owner has exited or called exec. All mappings of one worker's regions
/// share one.
struct Mapping::Owner {
  /// Null if the region has been revoked, since its pipe's number may then be another file's.
  static std::shared_ptr<const Owner> of(const Control& control, std::int32_t id,
                                         FileDescriptor process) {
    struct Known {
      std::mutex mutex;
      std::map<std::pair<std::int32_t, std::uint64_t>, std::weak_ptr<const Owner>> by_pipe;
    };
    const RegionStore::Pipe pipe = control.pipe;
    const auto is_open = [&] { return control.stage == Control::Stage::open; };
    std::atomic_thread_fence(std::memory_order_acquire);
    if (!is_open()) return nullptr;
    auto& known = per_process<Known>();
    const std::scoped_lock lock{known.mutex};
    if (auto owner = known.by_pipe[{id, pipe.inode}].lock()) return owner;
    std::erase_if(known.by_pipe, [](const auto& entry) { return entry.second.expired(); });
    const std::string path = concat("/proc/", id, "/fd/", pipe.descriptor);
    auto owner = std::make_shared<const Owner>(
        Owner{std::move(process),
              {::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY),
               "opening the owner's pipe"}});
    if (!is_open()) return nullptr;
    known.by_pipe[{id, pipe.inode}] = owner;
    return owner;
  }

  [[nodiscard]] bool has_ended() const {
    std::array<pollfd, 2> ends{{{process.number(), POLLIN, 0}, {pipe.number(), POLLIN, 0}}};
    return ::poll(ends.data(), ends.size(), 0) > 0;
  }

  FileDescriptor process;
  FileDescriptor pipe;
};

Pages map_range(const SharedFile::Handle& handle, std::size_t size, bool read_only,
                void (*prepare)(const SharedFile&)) {
  if (handle.size < size || handle.size % page_size() != 0)
    throw system_error{Error::protocol_violation};
  const auto mode =
      read_only ? SharedFile::Permission::read_only : SharedFile::Permission::read_write;
  const SharedFile file = SharedFile::open(handle, mode);
  if (prepare != nullptr) prepare(file);
  return file.map(handle.size - size, size, mode);
}

Mapping::Mapping(const Description& region) : own_process_{::getpid()} {
  const SharedFile::Handle& handle = region.segment;
  // The pidfd comes first: if the file then opens, the process id had not been reused.
  FileDescriptor process{open_pidfd(handle.process), "pidfd_open"};
  pages_ = map_range(handle, Control::range_size(region.size), region.read_only);
  owner_ = Owner::of(Control::at_end_of(pages_), handle.process, std::move(process));
}

// Either the owner sees the writer, or the writer sees the revocation: both are sequentially
// consistent.
template <class Work>
void Mapping::access(bool writes, Work work) const {
  using Stage = Control::Stage;
  Control& control = Control::at_end_of(pages_);
  const auto require = [](bool holds) {
    if (!holds) throw system_error{Error::no_such_region};
  };
  require(owner_ != nullptr && control.stage == Stage::open);
  std::optional<Writing> writing;
  if (writes) writing.emplace(control, own_process_);
  require(control.stage == Stage::open);
  if (owner_->has_ended()) {
    require(control.stage == Stage::open);
    throw system_error{Error::peer_lost};
  }
  work();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  // The owner waits for a writer, but not for a reader.
  require(control.stage >= (writes ? Stage::closed : Stage::open));
}

std::size_t Mapping::copy_some(Batch& batch, bool writes, std::size_t most) const {
  std::size_t copied = 0;
  access(writes, [&] {
    std::vector<MutableView> device_to;
    std::vector<ConstView> device_from;
    for (std::size_t spent = 0;
         spent < most && !batch.is_spent() && device_to.size() < limits::max_pieces;) {
      const WriteBlock block = batch.take(most);
      const MutableView remote{pages_.get() + block.offset, block.data.size()};
      const MutableView to = writes ? remote : target_of(block);
      const ConstView from = writes ? block.data : remote;
      if (is_on_device(block.data)) {
        device_to.push_back(to);
        device_from.push_back(from);
      } else {
        copy_bytes(to.data(), from.data(), from.size());
      }
      spent += from.size() + kBlockWeight;
      copied += from.size();
    }
    if (!device_to.empty()) copy_pieces(device_to, device_from);
  });
  return copied;
}

void Mapping::use(const std::function<void(std::byte*)>& work) const {
  access(false, [&] { work(pages_.get()); });
}

std::uint64_t Mapping::apply(const Atomic& atomic) const {
  std::uint64_t earlier = 0;
  access(true, [&] { earlier = atomic.apply(pages_.get()); });
  return earlier;
}

}  // namespace halyard::transfer

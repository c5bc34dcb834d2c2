#include "collective/scratch.hpp"

#include <sys/mman.h>

#include <bit>
#include <new>

#include "memory/shared_file.hpp"

namespace halyard::collective {
namespace {

constexpr std::size_t kMostOwnScratch = std::size_t{16} << 10U;

// A call that needs less than a quarter of a block may use it, but does not delay its expiry.
constexpr std::size_t kLeastShareOfBlock = 4;

// Uses mmap, because malloc may keep what is freed. Only the pages in use take memory.
Buffer map_host_scratch(std::size_t size) {
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc{};
  return {{start, size}, Pages{static_cast<std::byte*>(start), Unmap{size}}};
}

}  // namespace

bool ScratchPool::Block::release(IdleMemory::Reason /*reason*/) {
  if (!set_base_hook::is_linked()) return false;
  delete this;
  return true;
}

ScratchPool::~ScratchPool() { unused_.clear_and_dispose(std::default_delete<Block>{}); }

std::unique_ptr<ScratchPool::Block> ScratchPool::take(std::size_t size,
                                                      std::optional<Device> device) {
  const int place = device ? device->id() : -1;
  const auto fitting = unused_.lower_bound({place, size});
  if (fitting != unused_.end() && fitting->key.first == place) {
    std::unique_ptr<Block> block{&*fitting};
    unused_.erase(fitting);
    return block;
  }
  if (fitting != unused_.begin() && std::prev(fitting)->key.first == place)
    unused_.erase_and_dispose(std::prev(fitting), std::default_delete<Block>{});
  auto block = std::make_unique<Block>();
  block->key = {place, size};
  block->memory = device ? Buffer{MemoryKind::device, size, *device} : map_host_scratch(size);
  return block;
}

void ScratchPool::give_back(std::unique_ptr<Block> block, std::size_t size_used) {
  if (size_used >= block->memory.size() / kLeastShareOfBlock) idle_.keep(*block);
  unused_.insert(*block.release());
}

std::byte* Scratch::grow(std::size_t size) {
  if (size > kMostOwnScratch) return borrow(size, std::nullopt).as_span().data();
  own_ = std::vector<std::byte>(std::bit_ceil(size));
  return own_.data();
}

MutableView Scratch::borrow(std::size_t size, std::optional<Device> device) {
  give_back();
  borrowed_ = pool_.take(size, device);
  size_used_ = size;
  return borrowed_->memory.subview(0, size);
}

}  // namespace halyard::collective

#pragma once

#include <boost/intrusive/set.hpp>
#include <cstddef>
#include <halyard/memory/buffer.hpp>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "collective/idle_memory.hpp"

namespace halyard::collective {

/// The scratch memory that a job's communicators share. It keeps no more blocks than were in use at
/// once, and each only until it expires, so that a loop of large calls finds its pages mapped.
class ScratchPool {
 public:
  struct Block final : IdleMemory::Holder,
                       boost::intrusive::set_base_hook<
                           boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    bool release(IdleMemory::Reason reason) override;

    /// The device, or -1 for the host, and the size.
    std::pair<int, std::size_t> key;
    Buffer memory;
  };

  explicit ScratchPool(IdleMemory& idle) : idle_{idle} {}
  ScratchPool(const ScratchPool&) = delete;
  ScratchPool& operator=(const ScratchPool&) = delete;
  ~ScratchPool();

  /// Host memory unless `device` is given. Throws `std::bad_alloc`, or what a `Buffer` throws.
  std::unique_ptr<Block> take(std::size_t size, std::optional<Device> device);
  void give_back(std::unique_ptr<Block> block, std::size_t size_used);

 private:
  struct KeyOf {
    using type = decltype(Block::key);  // NOLINT(readability-identifier-naming): Boost's name
    const type& operator()(const Block& block) const { return block.key; }
  };

  IdleMemory& idle_;
  /// Owns its blocks.
  boost::intrusive::multiset<Block, boost::intrusive::key_of_value<KeyOf>,
                             boost::intrusive::constant_time_size<false>>
      unused_;
};

/// The scratch memory of one call at a time. It has a little of its own, and borrows any more.
class Scratch {
 public:
  explicit Scratch(ScratchPool& pool) : pool_{pool} {}

  // The memory is valid until `give_back`. Both throw what `ScratchPool::take` does.
  std::byte* on_host(std::size_t size) { return size <= own_.size() ? own_.data() : grow(size); }
  /// Host memory unless `device` is given.
  MutableView borrow(std::size_t size, std::optional<Device> device);

  /// Empty if nothing is borrowed.
  [[nodiscard]] ConstView borrowed() const {
    return borrowed_ == nullptr ? ConstView{} : ConstView{borrowed_->memory};
  }

  void give_back() {
    if (borrowed_ != nullptr) pool_.give_back(std::move(borrowed_), size_used_);
  }

 private:
  std::byte* grow(std::size_t size);

  ScratchPool& pool_;
  std::vector<std::byte> own_;
  std::unique_ptr<ScratchPool::Block> borrowed_;
  std::size_t size_used_ = 0;
};

}  // namespace halyard::collective

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/on_node/lanes.hpp"
#include "collective/on_node/offers.hpp"
#include "transport/peer_memory.hpp"

namespace halyard::collective {

/// Reads the other ranks' inputs where they have offered them, with no copy into the ring. No input
/// is overwritten, so if one rank cannot read, all can start over through the ring.
class DirectRun {
 public:
  explicit DirectRun(const Offers& offers) : offers_{offers} {}

  /// The call must last until the run is over.
  void start(const Call& call, bool is_mapped);

  /// False if the kernel copies the inputs.
  [[nodiscard]] bool is_mapped() const { return is_mapped_; }

  /// Adds what it copied to `bytes`. False if an input cannot be read.
  bool read_some(std::size_t& bytes);
  [[nodiscard]] bool is_done() const { return done_ == Lanes::longest_part(*call_); }

  /// Whether it keeps others' inputs mapped for the next call.
  [[nodiscard]] bool has_mappings() const { return !memory_.empty(); }
  void unmap() { memory_.clear(); }

 private:
  bool copy_from(int rank, std::size_t size);
  bool reduce(std::size_t size);
  template <class Work>
  bool use_mapped(int rank, std::size_t size, Work work);
  bool is_reachable(int rank);

  const Offers& offers_;
  const Call* call_ = nullptr;
  Lanes lanes_;
  bool is_mapped_ = false;
  /// The bytes of each part that have been read.
  std::size_t done_ = 0;
  int parts_read_ = 0;
  std::vector<std::int32_t> proven_processes_;
  AdaptiveCopy copy_{AdaptiveCopy::Target::own};
  transport::PeerMemory memory_{SharedSegment::Permission::read_only};
};

}  // namespace halyard::collective

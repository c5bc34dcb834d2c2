#pragma once

#include <cstddef>
#include <vector>

#include "collective/across_hosts/slicing.hpp"
#include "collective/plan.hpp"
#include "job/group.hpp"

namespace halyard::collective {

/// Writes one rank's stages for one slice of a call on several hosts. On each host, the ranks bring
/// each share of the slice to its carrier. That exchanges it with the other hosts' carriers of the
/// same share, and hands the result to its own host's ranks.
///
/// A host with more ranks than there are shares has other carriers for each slice. Exactly one of
/// the stages `crosses`, also on a rank that carries nothing.
class TwoLevels {
 public:
  struct Setting {
    const job::Group& group;
    const HostLayout& layout;
    const Slicing& slicing;
    bool may_have_devices;
  };

  static void write(const Setting& setting, const Call& call, std::size_t slice, Plan& plan);

 private:
  TwoLevels(const Setting& setting, const Call& call, std::size_t slice, Plan& plan);

  // whole_buffers.cpp: a share is a range of the slice.
  void broadcast();
  void reduce();
  void allreduce();
  [[nodiscard]] Partition ranges() const;

  // blocks.cpp: a share is the blocks of some ranks of each host.
  void allgather();
  void reduce_scatter();
  void alltoall();
  void exchange_bundles(const std::byte* rows, std::byte* bundles, std::byte* result);
  std::byte* stage_blocks(int count);
  [[nodiscard]] ByteRange blocks_of(int host, int share) const;
  Partition blocks_by_share();
  Partition blocks_by_host();
  Partition own_blocks_by_carrier();
  template <class Visitor>
  void for_each_block(int shares, Visitor visit) const;
  void pack(std::byte* to);
  void unpack(const std::byte* from, int shares);
  void copy_block(std::byte* to, const std::byte* from);
  void add_copies(const std::vector<Copy>& copies);
  [[nodiscard]] std::size_t blocks(int count) const {
    return static_cast<std::size_t>(count) * slice_.size;
  }

  // two_levels.cpp
  /// The place on `host` of the rank that carries `share`.
  [[nodiscard]] int carrier(int host, int share) const;
  [[nodiscard]] bool carries() const { return share_ < shares_; }
  /// Turns a partition by share into one by place on this host.
  Partition by_carrier(const Partition& shares);
  std::byte* borrow(std::size_t size);
  [[nodiscard]] Call inside(Pattern pattern, const std::byte* input, std::byte* output,
                            std::size_t bytes) const;
  [[nodiscard]] Call between(Pattern pattern, const std::byte* input, std::byte* output,
                             std::size_t bytes) const;
  void add_inside(const Call& call);
  void add_between(const Call& call);
  void skip_between();
  /// `parts` are by place. Both do nothing on a host of one rank.
  void reduce_to_carriers(const std::byte* input, const Partition& parts, std::byte* output);
  void spread_from_carriers(std::byte* buffer, const Partition& parts);

  Setting setting_;
  const HostLayout& layout_ = setting_.layout;
  const Call& call_;
  Plan& plan_;
  std::size_t index_;
  ByteRange slice_ = setting_.slicing.slice(call_, index_);
  int shares_ = setting_.slicing.shares;
  int host_ = setting_.group.cluster_of(call_.rank);
  int place_ = setting_.group.place_in_cluster();
  int local_size_ = layout_.size_of(host_);
  int root_host_ = setting_.group.cluster_of(call_.root);
  int root_place_;
  /// The share that this rank carries, or a higher number if it carries none.
  int share_;
  /// Null if the stages between the copies need only host memory.
  DeviceBuffers* device_ = call_.device;
};

}  // namespace halyard::collective

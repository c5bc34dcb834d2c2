#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "transfer/extent_table.hpp"
#include "transfer/mapping.hpp"

namespace halyard::transfer {

/// The regions that one connection's latest grants were of. They stay mapped, because faulting the
/// pages in for each grant would take longer than writing them.
class RecentMappings {
 public:
  /// Maps the region of a grant, unless it is mapped. Throws if it cannot.
  std::shared_ptr<const Mapping> region_of(const Description& grant, const GrantTerms& terms);
  void clear() { newest_last_.clear(); }

 private:
  struct Entry {
    Description region;
    std::shared_ptr<const Mapping> mapping;
  };

  std::vector<Entry> newest_last_;
};

/// Another process's grant, mapped into this one. Thread-safe. Accesses throw `no_such_region` or
/// `peer_lost`.
class GrantMapping {
 public:
  /// Throws if this process cannot map the grant.
  GrantMapping(const Description& grant, const GrantTerms& terms, RecentMappings& recent);

  /// Copies about `most` bytes of a batch that has been checked, and returns how many.
  std::size_t copy_some(Batch& batch, bool writes, std::size_t most) const;

 private:
  // The offsets of these blocks are the region's.
  void read(std::vector<WriteBlock> blocks) const;
  void write(std::vector<WriteBlock> blocks) const;

  std::shared_ptr<const Mapping> region_;
  std::uint64_t region_size_;
  std::size_t most_per_access_;
  Pages gate_;
  /// Empty if the grant was revoked before it was mapped.
  ExtentTable table_;
};

}  // namespace halyard::transfer

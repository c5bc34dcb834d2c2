#pragma once

#include <algorithm>
#include <vector>

#include "transfer/owner.hpp"

// A pool of pages, as in a paged cache, and the grants of it that a parent gives to its children.
namespace test {

using halyard::Extent;
using halyard::Grant;

/// Not a multiple of the kernel's page size, so that neighbours share those.
inline constexpr std::size_t kPageSize = 20'000;

/// Every third page from `first` on, the last one first.
inline std::vector<Extent> every_third_page(const Region& pool, std::size_t first) {
  std::vector<Extent> pages;
  for (std::size_t page = first; page < pool.view().size() / kPageSize; page += 3)
    pages.push_back({page * kPageSize, kPageSize});
  std::ranges::reverse(pages);
  return pages;
}

inline Data contents_of(const Region& pool, const std::vector<Extent>& pages) {
  Data all;
  for (const auto& [offset, size] : pages) {
    const Data page = contents_of(pool.view().subview(offset, size));
    all.insert(all.end(), page.begin(), page.end());
  }
  return all;
}

inline void fill(const Region& pool, const std::vector<Extent>& pages, std::uint8_t value) {
  for (const auto& [offset, size] : pages)
    halyard::copy(pool.view().subview(offset, size), Data(size, value));
}

inline bool is_filled(const Region& pool, const std::vector<Extent>& pages, std::uint8_t value) {
  const Data found = contents_of(pool, pages);
  return found == Data(found.size(), value);
}

inline void destroy(halyard::Worker& worker) { const halyard::Worker last = std::move(worker); }

inline void send_handle(halyard::Endpoint& peer, const halyard::RegionHandle& handle) {
  peer.send_data(1, halyard::view_of(handle));
}

/// Opens what the parent's next `send_handle` names, on the path that is the child's argument.
inline RemoteRegion open_next(Child& child) {
  halyard::RegionHandle handle;
  child.peer.receive_data(1, halyard::view_of(handle));
  return halyard::open_region(child.peer, handle,
                              {.path = static_cast<TransferPath>(child.argument)});
}

/// Writes to all of what it opens until that is taken away. It tells its parent when it is in full
/// flow, and at the end.
inline void write_until_refused(Child& child) {
  RemoteRegion remote = open_next(child);
  Buffer source{remote.kind(), remote.size()};
  halyard::copy(source, Data(remote.size(), 'w'));
  error_code error;
  for (int round = 0; !error; ++round) {
    if (round == 2) child.parent.tell();
    remote.write(0, source, error);
  }
  EXPECT(error == Error::no_such_region || error == Error::peer_lost ||
         error == Error::peer_closed || error == Error::outcome_unknown);
  child.parent.tell();
}

}  // namespace test

#pragma once

#include <halyard/transfer/remote_region.hpp>
#include <memory>

#include "communicator/one_sided/update.hpp"
#include "core/intrusive_list.hpp"
#include "progress/pending.hpp"

namespace halyard::communicator::one_sided {

class Window;

/// Takes large writes and reads to a region of one rank's part, which saves copies and can use
/// RDMA. The first such access asks the owner for the region, and none waits for that.
class RegionPath {
 public:
  RegionPath(Window& window, int rank) : window_{window}, rank_{rank} {}

  /// False if messages must carry the access.
  bool try_start(const Access& access, Request& request);
  /// `body` is the region's handle.
  void on_region(Bytes body);

  void cancel_all(const error_code& reason);
  /// No transfer uses the window afterwards.
  void close(const error_code& reason);

 private:
  class Transfer final : public Pending, public ListHook<Transfer> {
   public:
    Transfer(RegionPath& path, Request& request, Timeout timeout);

    void start(const Access& access);
    void cancel(const error_code& reason) override;

   private:
    void on_part_done(const error_code& error) override;

    RegionPath& path_;
    Part<void> part_;
  };

  Window& window_;
  int rank_;
  /// Null until the owner has been asked, and empty until the region is open. The open shares it.
  std::shared_ptr<RemoteRegion> region_;
  bool has_handle_ = false;
  List<Transfer, Transfer> transfers_;
};

}  // namespace halyard::communicator::one_sided

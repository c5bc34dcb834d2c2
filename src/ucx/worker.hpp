#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "memory/piece_cursor.hpp"
#include "ucx/context.hpp"

namespace halyard::protocol {
class Channel;
}

namespace halyard::ucx {

class Link;

/// The one active-message id: Halyard's own ids travel inside its frames.
inline constexpr unsigned kActiveMessageId = 0;

/// Owns a UCX worker, and passes each frame to the link whose token it carries.
///
/// UCX divides by zero when it connects an endpoint or chooses a protocol, so the program's
/// floating-point traps are masked while it is polled. Shared memory is spared that cost while all
/// its links are settled: connected, and carrying only eager frames.
class Worker {
 public:
  explicit Worker(std::shared_ptr<const Context> context);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { destroy(); }

  /// Returns how many events it handled.
  unsigned progress() { return progress_(progress_argument_); }

  /// Asks for the next event to make `descriptor` readable. False if one is already due.
  bool arm();

  /// Call it before a peer gets the address of a worker for shared memory.
  void expect_peer();

  /// Ends the worker ahead of its links: the last resort when UCX does not give a request back.
  void destroy();

  [[nodiscard]] bool destroyed() const { return handle_ == nullptr; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const Path& path() const { return context_->path(); }

 private:
  friend Link;

  static ucs_status_t on_active_message(void* self, const void* header, std::size_t header_size,
                                        void* data, std::size_t size,
                                        const ucp_am_recv_param_t* parameters);
  static unsigned progress_masked(ucp_worker_h self);
  void set_up();
  void mask_traps(bool masks);
  void unsettle(Link& link);
  void look_for_settled_links();
  Link* find_link(Bytes frame);
  ucs_status_t on_any_message(Bytes head, void* data, std::size_t size, bool rendezvous);
  void detach(Link& link);

  // Either UCX's own function and the handle, or `progress_masked` and this.
  unsigned (*progress_)(ucp_worker_h) = nullptr;
  ucp_worker_h progress_argument_ = nullptr;
  bool masks_traps_ = true;
  ucp_worker_h handle_ = nullptr;
  protocol::Channel* last_channel_ = nullptr;
  std::uint64_t last_token_ = 0;
  std::unordered_map<std::uint64_t, Link*> links_;
  std::shared_ptr<const Context> context_;
  std::string address_;
  int descriptor_ = -1;
  std::vector<Link*> unsettled_;
  unsigned expected_peers_ = 0;
};

}  // namespace halyard::ucx

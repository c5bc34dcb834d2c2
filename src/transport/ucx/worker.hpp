#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/random.hpp"
#include "memory/piece_cursor.hpp"
#include "progress/loop.hpp"
#include "transport/ucx/context.hpp"
#include "transport/ucx/rma_hooks.hpp"

namespace halyard::protocol {
class FrameSink;
}

namespace halyard::ucx {

class Link;
class RmaEndpoint;

/// The one active-message id: Halyard's own ids travel inside its frames.
inline constexpr unsigned kActiveMessageId = 0;

/// Owns a UCX worker, and passes each frame to the link whose token it carries.
///
/// UCX divides by zero when it connects an endpoint or chooses a protocol, so the program's
/// floating-point traps are masked while it is polled. Shared memory is spared that cost while all
/// its links are settled: connected, and carrying only eager frames.
class Worker final : public EventSource {
 public:
  Worker(Loop& loop, std::shared_ptr<const Context> context);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { destroy(); }

  bool arm() override;

  /// Masks traps until one more link has settled. Call it before giving a peer the address of a
  /// shared-memory worker.
  void expect_peer();

  /// Destroys the UCX worker before its links: the last resort when UCX never completes a request.
  void destroy();

  [[nodiscard]] bool destroyed() const { return handle_ == nullptr; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] const Path& path() const { return context_->path(); }

  /// Identifies the worker in a handshake.
  std::uint64_t id = random_token();

 private:
  friend Link;
  friend RmaEndpoint;

  static ucs_status_t on_active_message(void* self, const void* header, std::size_t header_size,
                                        void* data, std::size_t size,
                                        const ucp_am_recv_param_t* parameters);
  static unsigned progress_masked(void* self);
  void set_up();
  /// Throws `transport_failure`.
  ucp_ep_h connect(const std::string& peer_address, ucp_err_handler_t on_failure);
  void mask_traps(bool masks);
  void unsettle(Link& link);
  void look_for_settled_links();
  Link* find_link(Bytes frame);
  ucs_status_t on_any_message(Bytes head, void* data, std::size_t size, bool rendezvous);
  void detach(Link& link);

  bool masks_traps_ = true;
  bool raises_events_ = true;
  ucp_worker_h handle_ = nullptr;
  protocol::FrameSink* last_sink_ = nullptr;
  std::uint64_t last_token_ = 0;
  std::unordered_map<std::uint64_t, Link*> links_;
  std::shared_ptr<const Context> context_;
  std::string address_;
  int descriptor_ = -1;
  std::vector<Link*> unsettled_;
  unsigned expected_peers_ = 0;
  NoEmulation no_emulation_;
};

}  // namespace halyard::ucx

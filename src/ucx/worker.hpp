#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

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
class Worker {
 public:
  explicit Worker(std::shared_ptr<const Context> context);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { destroy(); }

  /// Returns how many events it handled.
  unsigned progress() { return ucp_worker_progress(handle_); }

  /// Asks for the next event to make `descriptor` readable. False if one is already due.
  bool arm() { return ucp_worker_arm(handle_) == UCS_OK; }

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
  void set_up();
  Link* find_link(Bytes frame);
  ucs_status_t on_any_message(Bytes head, void* data, std::size_t size, bool rendezvous);
  void detach(std::uint64_t token);

  ucp_worker_h handle_ = nullptr;
  protocol::Channel* last_channel_ = nullptr;
  std::uint64_t last_token_ = 0;
  std::unordered_map<std::uint64_t, Link*> links_;
  std::shared_ptr<const Context> context_;
  std::string address_;
  int descriptor_ = -1;
};

}  // namespace halyard::ucx

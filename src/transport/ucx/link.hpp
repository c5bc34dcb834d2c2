#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "transport/link.hpp"
#include "transport/ucx/cuda_hooks.hpp"
#include "transport/ucx/datatypes.hpp"
#include "transport/ucx/worker.hpp"

namespace halyard::ucx {

/// Saying that memory is the host's spares UCX a look-up, and a crash if its CUDA hooks are absent.
constexpr ucp_request_param_t host_request(std::uint32_t more_fields) noexcept {
  ucp_request_param_t request{};
  request.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | more_fields;
  request.memory_type = UCS_MEMORY_TYPE_HOST;
  return request;
}

/// A UCX endpoint that carries one channel's frames.
/// link_zero_copy.cpp has the chunks that go by UCX's rendezvous, and link_closing.cpp the end.
class Link final : public transport::Link, private DeferredTask {
 public:
  /// Throws `transport_failure`.
  Link(std::shared_ptr<Worker> worker, const std::string& peer_address, const Settings& settings);

  void attach(Owner& owner, protocol::FrameSink& sink, std::uint64_t token) override;

  bool try_send(Bytes frame) override;
  bool send(protocol::OutgoingFrame& frame) override;
  void send_zero_copy(Bytes head, ConstView payload, void* send) override;
  void land(void* chunk, std::span<const MutableView> places, void* landing) override;
  void drop(void* chunk) override;
  bool can_register(ConstView on_host) override;
  bool can_reach(ConstView on_device, Use use) override;
  bool has_staged() override { return has_staged_; }
  [[nodiscard]] bool may_find_device_obstacle() const override;

  unsigned poll() override;
  [[nodiscard]] const char* failure() const override;
  [[nodiscard]] error_code device_fault() const override;
  [[nodiscard]] bool has_unsafe_bytes(std::uint64_t unneeded) const override;

  void close() override;
  bool try_release() override;
  void release_now() override;

 private:
  friend Worker;

  /// How a frame is sent so that, once complete, it needs no more polls. On TCP that takes either a
  /// copy of our own, or an empty message behind the frame.
  enum class Sending : std::uint8_t { copied, from_our_copy, copied_and_chased };

  struct Landing {
    Link* link = nullptr;
    void* of_sink = nullptr;
    std::size_t size = 0;
    std::optional<Places> copied_to{};
    Registration registration{};
    bool is_on_device = false;
    bool has_landed = false;
    std::optional<StagingWatch> staging{};
    /// UCX's descriptor of a chunk that could not be started. Releasing it before the endpoint is
    /// closed would tell the peer of a success.
    void* unstarted = nullptr;
  };

  struct ZeroCopySend {
    Link* link = nullptr;
    void* of_sink = nullptr;
    ConstView payload{};
    Registration registration{};
    /// Copies the payload out if it cannot be registered.
    protocol::OutgoingFrame frame{};
    std::optional<StagingWatch> staging{};
  };

  static const ucp_request_param_t kInlineRequest;

  ucs_status_t on_rendezvous(Bytes head, void* descriptor, std::size_t size);
  ucs_status_ptr_t start_landing(Landing& landing, void* descriptor,
                                 std::span<const MutableView> places);
  void on_landed(Landing& landing, ucs_status_t status);
  void report_landings();
  void run_deferred() override { report_landings(); }
  void on_zero_copy_sent(ZeroCopySend& send, ucs_status_t status);
  [[nodiscard]] bool lands_on_device() const;
  /// Whether a CUDA IPC copy is running. It cannot be stopped, and a close waits for it, because
  /// UCX would unmap its source, and would abort the process if the device had failed.
  [[nodiscard]] bool copies_by_ipc() const {
    return lands_on_device() && endpoint_ != nullptr && transport_ == Transport::shared_memory;
  }
  void watch_device();
  void watch_for_staging(std::optional<StagingWatch>& watch, ConstView memory) const;
  void note_end_of(std::optional<StagingWatch>& watch);
  void on_grace_over();
  void forget_landings();
  void close_by_force();
  void await_while_closing(ucs_status_ptr_t (*call)(ucp_ep_h, const ucp_request_param_t*),
                           ucp_ep_h endpoint, std::uint32_t flags);
  void on_worker_destroyed();
  [[nodiscard]] bool is_settled() const;
  void note_send_failure(ucs_status_t status);
  void note_failure(ucs_status_t status);
  /// Also adds the registration to `request`. False if one is needed and cannot be made.
  bool register_if_needed(ConstView memory, Registration& registration,
                          ucp_request_param_t& request);
  bool send_from_our_copy(protocol::OutgoingFrame& frame);
  bool start_send(const void* data, std::size_t count, ucp_request_param_t request);

  ucp_ep_h endpoint_ = nullptr;
  Sending sending_ = Sending::copied;
  protocol::FrameSink* sink_ = nullptr;
  /// Null once the link is released.
  std::shared_ptr<Worker> worker_;
  std::uint64_t token_ = 0;
  ucs_status_t status_ = UCS_OK;
  bool may_miss_frames_ = false;
  bool has_settled_ = false;
  unsigned requests_ = 0;  // The requests that UCX has yet to complete.
  unsigned sends_ = 0;     // The requests that the current frame waits for.
  std::list<Landing> landings_;
  bool is_starting_landing_ = false;
  std::list<ZeroCopySend> zero_copy_sends_;
  int last_device_ = -1;
  bool device_has_failed_ = false;
  Clock::duration cancel_grace_;
  Clock::time_point grace_end_;
  CallbackTimer grace_{[this] { on_grace_over(); }};
  CallbackTimer device_timer_{[this] { watch_device(); }};
  std::vector<std::byte> our_copy_;
  /// Kept, or UCX would allocate a handle for each send from `our_copy_`.
  Registration our_copy_registration_;
  bool has_staged_ = false;
  bool has_gone_directly_ = false;
};

}  // namespace halyard::ucx

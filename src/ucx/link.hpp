#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <halyard/core/transport.hpp>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "protocol/channel.hpp"
#include "protocol/link.hpp"
#include "ucx/datatypes.hpp"
#include "ucx/send_buffer.hpp"
#include "ucx/tuning.hpp"
#include "ucx/worker.hpp"

namespace halyard::ucx {

/// A UCX endpoint that carries one channel's frames.
class Link final : public protocol::Link {
 public:
  class Owner {
   public:
    /// The channel wants a pump, or the link has failed or become quiet. May be called inside UCX.
    virtual void request_service() = 0;

   protected:
    ~Owner() = default;
  };

  /// Throws `transport_failure`.
  Link(Worker& worker, Owner& owner, const std::string& peer_address, const Settings& settings);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// From now on, frames that start with `token` go to `channel`.
  void attach(protocol::Channel& channel, std::uint64_t token);

  bool try_send(Bytes frame) override {
    if (sending_ != Sending::copied) return false;
    // The flag turns anything that would need a request into a refusal.
    return ucp_am_send_nbx(endpoint_, kActiveMessageId, nullptr, 0, frame.data(), frame.size(),
                           &kAtOnce) == nullptr;
  }
  bool send(protocol::OutgoingFrame& frame) override;
  bool lend(Bytes head, ConstView payload) override;
  bool can_reach(ConstView on_device) override;
  void request_pump() override { owner_.request_service(); }

  /// Closes the endpoint. The channel must have ended, with its outbox shut.
  void close();

  /// After `close`: it waits for the peer to read or to die. It holds none of the user's memory.
  [[nodiscard]] bool draining() const {
    return endpoint_ != nullptr && transport_ == Transport::tcp;
  }

  /// After `close`: true once UCX has given everything back, and then the link has left its worker.
  bool try_release();
  /// After `close`: gives the channel back the memory of chunks that can no longer land.
  void forget_landings();

  /// UCX's word for what went wrong, or null. After a failed send, frames that have arrived are
  /// still passed on while the worker is polled, as far as that leaves no gap.
  [[nodiscard]] const char* failure() const {
    return status_ == UCS_OK ? nullptr : ucs_status_string(status_);
  }
  [[nodiscard]] Transport transport() const { return transport_; }
  [[nodiscard]] const std::string& lanes() const { return lanes_; }
  [[nodiscard]] const Sizes& sizes() const { return sizes_; }
  /// Why device memory is staged, or empty if it is not.
  [[nodiscard]] const std::string& device_obstacle() const { return device_obstacle_; }
  /// Such a copy cannot be ended. A close waits for it, because UCX would unmap its source, and
  /// would abort the process if the device had failed.
  [[nodiscard]] bool copies_by_ipc() const {
    return lands_on_device() && endpoint_ != nullptr && transport_ == Transport::shared_memory;
  }
  [[nodiscard]] bool lands_on_device() const { return !landings_.empty() && has_device_landing(); }
  /// Of the device whose memory UCX is moving. UCX takes it for the peer's, or waits for ever.
  [[nodiscard]] error_code device_fault() const;

 private:
  friend Worker;

  /// A frame counts as sent only when it needs no more polls, which takes care on TCP.
  enum class Sending : std::uint8_t { copied, from_our_copy, copied_and_chased };

  struct Landing {
    Link* link = nullptr;
    protocol::Envelope* envelope = nullptr;
    std::optional<Places> copied_to{};
    Registration registration{};
    bool is_on_device = false;
  };

  static const ucp_request_param_t kAtOnce;

  ucs_status_t on_rendezvous(Bytes head, void* descriptor, std::size_t size);
  ucs_status_ptr_t start_landing(Landing& landing, void* descriptor,
                                 std::vector<MutableView> places, std::size_t size);
  void on_landed(Landing& landing, ucs_status_t status);
  [[nodiscard]] bool has_device_landing() const;
  void close_by_force();
  void await_while_closing(ucs_status_ptr_t (*call)(ucp_ep_h, const ucp_request_param_t*),
                           ucp_ep_h endpoint, std::uint32_t flags);
  void on_worker_destroyed();
  [[nodiscard]] bool is_settled() const;
  void note_send_failure(ucs_status_t status);
  void note_failure(ucs_status_t status);
  [[nodiscard]] bool needs_registration(ConstView memory) const;
  /// Makes `request` name the registration. Null if there is none.
  Registration register_for(ConstView memory, ucp_request_param_t& request);
  bool send_packed(Bytes header, protocol::OutgoingFrame& frame);
  bool start_send(Bytes header, const void* data, std::size_t count, ucp_request_param_t request);

  ucp_ep_h endpoint_ = nullptr;
  Sending sending_ = Sending::copied;
  protocol::Channel* channel_ = nullptr;
  Worker* worker_;
  Owner& owner_;
  std::uint64_t token_ = 0;
  ucs_status_t status_ = UCS_OK;
  bool may_miss_frames_ = false;
  bool has_settled_ = false;
  unsigned requests_ = 0;  // Those that UCX has yet to complete.
  unsigned sends_ = 0;     // Those of them that the current frame waits for.
  std::list<Landing> landings_;
  Transport transport_ = Transport::unknown;
  std::string lanes_;
  Sizes sizes_{};
  std::string device_obstacle_;
  int last_device_ = -1;
  SendBuffer our_copy_;
  Registration lent_;
  // A chunk that could not be registered, and a frame that copies it out.
  ConstView unregistered_;
  protocol::OutgoingFrame unregistered_frame_;
};

}  // namespace halyard::ucx

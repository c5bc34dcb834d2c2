#pragma once

#include <halyard/core/error.hpp>
#include <halyard/core/limits.hpp>
#include <halyard/core/transport.hpp>
#include <string>

#include "protocol/link.hpp"

namespace halyard {
class SecureSocket;
}  // namespace halyard

namespace halyard::transport {

/// Room for the largest eager message with its header and its table of pieces.
inline constexpr std::size_t kLargestFrame = 2 * limits::max_eager_size;
static_assert(limits::max_header_size + (8 * limits::max_pieces) + 64 <= limits::max_eager_size);

/// Everything that a connection needs of a transport. tests/transport/link_test.cpp has the rules.
class Link : public protocol::Link {
 public:
  class Owner {
   public:
    /// The channel wants a pump, or the link has failed or can be released. The link may be in the
    /// middle of its own work, so the owner must act later.
    virtual void on_link_event() = 0;
    /// From a link that carries the lifeline. The owner must not send.
    virtual void on_lifeline_bytes(Bytes bytes) = 0;

   protected:
    ~Owner() = default;
  };

  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  /// The link must have been released, unless it was never attached.
  virtual ~Link() = default;  // NOLINT(bugprone-derived-method-shadowing-base-method)

  /// From now on, frames that start with `token` go to `sink`.
  virtual void attach(Owner& owner, protocol::FrameSink& sink, std::uint64_t token) = 0;

  void request_pump() final { owner_->on_link_event(); }

  /// Delivers some of the frames that have arrived, ahead of the loop. Zero if there were none.
  virtual unsigned poll() = 0;

  /// The transport's description of its failure, or null. Frames that had arrived are still
  /// delivered, as far as that leaves no gap.
  [[nodiscard]] virtual const char* failure() const = 0;
  /// The fault of a device whose memory the link is moving, if that is the failure.
  [[nodiscard]] virtual error_code device_fault() const { return {}; }

  /// Whether something that the link has accepted might be lost if this process exited, not
  /// counting the last `unneeded` bytes of payload.
  [[nodiscard]] virtual bool has_unsafe_bytes(std::uint64_t /*unneeded*/) const { return false; }

  /// For a link that carries the lifeline: queues a few bytes of it, to go between two frames.
  /// False if the peer has gone.
  virtual bool send_on_lifeline(Bytes /*bytes*/) { return false; }
  /// Null unless the link is itself the lifeline's socket.
  [[nodiscard]] virtual const SecureSocket* socket() const { return nullptr; }

  /// Starts to close the link. Nothing may be sent afterwards.
  virtual void close() = 0;
  /// After `close`: true once the link no longer uses any frame, landing or user memory.
  virtual bool try_release() = 0;
  /// After `close`: releases the link now, even if that breaks other links.
  virtual void release_now() = 0;

  [[nodiscard]] Transport transport() const { return transport_; }
  /// The link needs no socket beside it, and its failure hides none of the peer's frames.
  [[nodiscard]] bool carries_lifeline() const { return carries_lifeline_; }
  /// The failure is that the link got bytes which no honest peer sends.
  [[nodiscard]] bool is_violated() const { return is_violated_; }
  /// Who reports a failure, for messages.
  [[nodiscard]] const char* reporter() const { return reporter_; }

  /// The transports and devices in use, for messages, such as "posix/memory".
  [[nodiscard]] const std::string& lanes() const { return lanes_; }
  /// Why device memory is staged, or empty if it is not.
  [[nodiscard]] const std::string& device_obstacle() const { return device_obstacle_; }
  /// With no obstacle: whether one may yet show in the first direct transfer.
  [[nodiscard]] virtual bool may_find_device_obstacle() const { return false; }

 protected:
  Owner* owner_ = nullptr;
  Transport transport_ = Transport::unknown;
  bool carries_lifeline_ = false;
  bool is_violated_ = false;
  const char* reporter_ = "UCX";
  std::string lanes_;
  std::string device_obstacle_;
};

}  // namespace halyard::transport

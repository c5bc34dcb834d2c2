#pragma once

#include <halyard/core/settings.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/host_watch.hpp"
#include "net/secure_socket.hpp"
#include "transport/link.hpp"
#include "transport/socket/link_set.hpp"

namespace halyard::sockets {

/// Carries one channel's frames, and its lifeline, on the handshake's own socket. The kernel copies
/// straight from and to the user's memory, but only inside a poll or a send, so the link can be
/// released at any time.
class Link final : public transport::Link, private RecordReader::Owner {
 public:
  /// The peer must be trusted. Throws a system error.
  Link(std::shared_ptr<LinkSet> set, SecureSocket socket, const Settings& settings);
  ~Link() override;

  static Sizes sizes_for(const Settings& settings);

  void attach(transport::Link::Owner& owner, protocol::FrameSink& sink,
              std::uint64_t token) override;

  /// Always false: if the kernel took half of the frame, its send would count as complete and
  /// still need a poll.
  bool try_send(Bytes /*frame*/) override { return false; }
  bool send(protocol::OutgoingFrame& frame) override;
  bool send_on_lifeline(Bytes bytes) override;
  [[nodiscard]] const SecureSocket* socket() const override { return &socket_; }
  bool can_reach(ConstView /*on_device*/, Use /*use*/) override { return false; }

  unsigned poll() override;
  [[nodiscard]] const char* failure() const override {
    return failure_.empty() ? nullptr : failure_.c_str();
  }
  [[nodiscard]] bool has_unsafe_bytes(std::uint64_t unneeded) const override;

  void close() override;
  bool try_release() override;
  void release_now() override { try_release(); }

 private:
  friend LinkSet;

  enum class Place : std::uint8_t { none, cold, hot };

  void on_lifeline_record(Bytes bytes) override { owner_->on_lifeline_bytes(bytes); }
  unsigned make_progress();
  unsigned read();
  bool limit_unsent(bool limits);
  void write();
  void write_last_words();
  std::size_t write_more(error_code& error);
  std::span<iovec> gather_frame();
  void fail(const error_code& error);

  std::shared_ptr<LinkSet> set_;
  SecureSocket socket_;
  protocol::FrameSink* sink_ = nullptr;
  std::optional<RecordReader> reader_;

  /// The frame that the kernel has yet to take whole, and how many bytes of its record `socket_`
  /// took.
  protocol::OutgoingFrame* frame_ = nullptr;
  std::size_t written_ = 0;
  /// Records of the lifeline, which go before the next frame.
  std::vector<std::byte> lifeline_;
  bool waits_for_room_ = false;
  bool limits_unsent_ = false;
  bool has_sent_close_ = false;
  /// Why nothing more can be written. What the peer had sent is still read, up to the stream's end.
  error_code write_error_;
  std::string failure_;

  Place place_ = Place::none;
  std::uint64_t last_event_ = 0;
  std::optional<HostWatch> host_watch_;
};

}  // namespace halyard::sockets

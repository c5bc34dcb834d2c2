#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/detail/block.hpp>
#include <halyard/core/export.hpp>
#include <halyard/memory/view.hpp>
#include <span>
#include <vector>

namespace halyard {

/// Names a kind of message. Halyard reserves no value.
using MessageId = std::uint32_t;

/// Tells a worker's endpoints apart. A process never uses one twice, and none is zero.
enum class EndpointId : std::uint64_t {};

enum class Protocol : std::uint8_t {
  /// Eager for small messages while the peer's credit lasts, otherwise rendezvous.
  automatic,
  /// The payload leaves at once and the receiver stores it. Waits for credit.
  eager,
  /// The payload leaves only when the receiver asks for it.
  rendezvous,
};

namespace protocol {
struct MessageFrame;
}

/// A received message's id, sender, header and sizes, without its payload.
class HALYARD_API MessageInfo {
 public:
  [[nodiscard]] MessageId id() const { return id_; }
  [[nodiscard]] EndpointId sender() const { return sender_; }

  /// `eager` or `rendezvous`: how the message travelled.
  [[nodiscard]] Protocol protocol() const { return protocol_; }

  /// The payload's size in bytes.
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// The sender's header. It is aligned to 8 bytes, and valid as long as this object.
  [[nodiscard]] ConstView header() const {
    return ConstView{extra_.data(), extra_.size()}.subview(table_size());
  }

  /// The size of each piece that the sender listed, empty ones too.
  [[nodiscard]] std::span<const std::uint64_t> piece_sizes() const {
    if (piece_count_ == 1) return {&size_, 1};
    return ConstView{extra_.data(), extra_.size()}
        .subview(0, table_size())
        .as_span<std::uint64_t>();
  }

  /// The sender's pieces as views into `flat`, the one buffer that took the payload.
  /// Throws `Error::buffer_too_small` if `flat` cannot have held it.
  [[nodiscard]] std::vector<ConstView> split(ConstView flat) const;

 private:
  friend protocol::MessageFrame;

  [[nodiscard]] std::size_t table_size() const {
    return piece_count_ == 1 ? 0 : piece_count_ * sizeof(std::uint64_t);
  }

  std::uint64_t size_ = 0;
  EndpointId sender_{};
  MessageId id_ = 0;
  std::uint32_t piece_count_ = 0;
  Protocol protocol_ = Protocol::automatic;
  detail::Block extra_;  // The piece sizes, unless there is just one, and then the header.
};

}  // namespace halyard

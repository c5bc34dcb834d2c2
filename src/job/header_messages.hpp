#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "job/job.hpp"
#include "job/rank_messages.hpp"

// Messages between ranks that are all header. No payload has to be pulled from their sender, so a
// stopped sender holds up no other's messages.
namespace halyard::job {

/// `bytes` must fit `limits::max_header_size`. They are lost if that rank of the job has gone.
void send_header(Job& job, int rank, std::uint32_t mailbox, std::string bytes);

/// Receives all messages of a mailbox, each sender's in order.
class HeaderInbox {
 public:
  struct Message {
    /// Its rank in the job, unchecked.
    std::uint32_t sender = 0;
    MessageInfo info;
  };

  /// Defers `reader` whenever there is something to take.
  HeaderInbox(messaging::Engine& engine, protocol::Mailbox& mailbox, DeferredTask& reader);

  /// Nothing if no message has arrived.
  std::optional<Message> take();
  /// Must come before its end.
  void close();

 private:
  struct Receive final : RankReceive {
    explicit Receive(HeaderInbox& its_inbox);
    void finish(const error_code& error) override;

    MessageInfo release();

    HeaderInbox& inbox;
    std::optional<error_code> result;
  };

  void listen();

  messaging::Engine& engine_;
  protocol::Mailbox& mailbox_;
  DeferredTask& reader_;
  std::optional<Receive> receive_;
  bool is_closed_ = false;
};

}  // namespace halyard::job

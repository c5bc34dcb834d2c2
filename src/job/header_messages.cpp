#include "job/header_messages.hpp"

#include <halyard/collective/status.hpp>
#include <utility>

#include "core/asio_errors.hpp"

namespace halyard::job {
namespace {

class HeaderSend final : public RankSend {
 public:
  HeaderSend(const protocol::MessageOutline& message, std::string bytes)
      : RankSend{message}, bytes_{std::move(bytes)} {
    header = ConstView{bytes_};
  }

  void finish(const error_code& /*error*/) override { delete this; }

 private:
  std::string bytes_;
};

}  // namespace

void send_header(Job& job, int rank, std::uint32_t mailbox, std::string bytes) {
  const ConstView nothing;
  const protocol::Label label{mailbox, static_cast<std::uint32_t>(job.rank())};
  (new HeaderSend{{.pieces = {&nothing, 1}, .label = label}, std::move(bytes)})
      ->start(job.connections(), rank);
}

// It takes only the envelope. A message that had no credit is announced, and pulling its empty
// payload would have to wait for the sender.
HeaderInbox::Receive::Receive(HeaderInbox& its_inbox)
    : RankReceive{its_inbox.mailbox_, Goal::envelope, {}, any_source, any_tag}, inbox{its_inbox} {}

void HeaderInbox::Receive::finish(const error_code& error) {
  result = error;
  if (!inbox.is_closed_) inbox.engine_.loop().defer(inbox.reader_);
}

MessageInfo HeaderInbox::Receive::release() {
  MessageInfo taken = envelope->info;
  protocol::Receiver::release(*std::exchange(envelope, nullptr));
  return taken;
}

HeaderInbox::HeaderInbox(messaging::Engine& engine, protocol::Mailbox& mailbox,
                         DeferredTask& reader)
    : engine_{engine}, mailbox_{mailbox}, reader_{reader} {
  listen();
}

void HeaderInbox::listen() { engine_.matcher().start(receive_.emplace(*this)); }

std::optional<HeaderInbox::Message> HeaderInbox::take() {
  std::optional<Message> message;
  while (!message && !is_closed_ && receive_ && receive_->result) {
    if (!*receive_->result) message = Message{receive_->found_source, receive_->release()};
    listen();
  }
  return message;
}

void HeaderInbox::close() {
  is_closed_ = true;
  if (receive_ && !receive_->result) receive_->withdraw(aborted());
  if (receive_ && receive_->is_matched()) receive_->release();
}

}  // namespace halyard::job

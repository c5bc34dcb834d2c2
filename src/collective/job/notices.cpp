#include "collective/job/notices.hpp"

#include <utility>

#include "core/asio_errors.hpp"

namespace halyard::collective {
namespace {

/// It owns itself.
class Letter final : public Outgoing {
 public:
  Letter(const protocol::MessageOutline& message, const Notice& notice)
      : Outgoing{message}, notice_{notice} {
    header = view_of(notice_);
  }

  void finish(const error_code& /*error*/) override { delete this; }

 private:
  Notice notice_;
};

}  // namespace

Notices::Receive::Receive(Notices& its_owner)
    : Incoming{*its_owner.mailbox_, Goal::data, {}, any_source, any_tag}, owner{its_owner} {}

void Notices::Receive::finish(const error_code& error) {
  result = error;
  if (!owner.closed_) owner.engine_.loop().request(owner);
}

Notices::Notices(messaging::Engine& engine, Mesh& mesh, int rank, const std::vector<Card>& cards,
                 std::unique_ptr<protocol::Mailbox> mailbox, OnNotice on_notice)
    : engine_{engine},
      mesh_{mesh},
      rank_{rank},
      cards_{cards},
      mailbox_{std::move(mailbox)},
      on_notice_{std::move(on_notice)} {
  listen();
}

void Notices::listen() { engine_.matcher().start(receive_.emplace(*this)); }

void Notices::send(int rank, const Notice& notice) {
  const ConstView nothing;
  const protocol::Label label{cards_[static_cast<std::size_t>(rank)].notices,
                              static_cast<std::uint32_t>(rank_)};
  (new Letter{{.pieces = {&nothing, 1}, .label = label}, notice})->start(mesh_, rank);
}

void Notices::serve() {
  while (!closed_ && receive_ && receive_->result) {
    const error_code error = *receive_->result;
    // No rank sends a payload here, and one that did would be found again and again.
    if (error == Error::buffer_too_small) return close();
    const MessageInfo info = std::move(receive_->found);
    const std::uint32_t sender = receive_->found_source;
    listen();
    if (error || info.header().size() != sizeof(Notice) || sender >= cards_.size()) continue;
    Notice notice;
    copy_bytes(&notice, info.header().data(), sizeof notice);
    on_notice_(static_cast<int>(sender), notice);
  }
}

void Notices::close() {
  closed_ = true;
  leave_list<Service>(*this);
  if (receive_ && !receive_->result) receive_->withdraw(aborted());
  mailbox_->close();
}

}  // namespace halyard::collective

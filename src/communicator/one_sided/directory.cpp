#include "communicator/one_sided/directory.hpp"

#include <utility>

namespace halyard::communicator::one_sided {

Directory& Directory::of(collective::JobResources& resources) {
  if (resources.window_directory == nullptr) {
    resources.window_directory = std::make_shared<Directory>(*resources.job);
    resources.notices.add(*resources.window_directory);
  }
  return static_cast<Directory&>(*resources.window_directory);
}

Directory::Directory(job::Job& job)
    : job_{job}, mailbox_{job.engine().matcher()}, inbox_{job.engine(), mailbox_, *this} {}

Address Directory::add(Recipient& window) {
  while (!windows_.emplace(++last_window_, &window).second) {
  }
  return {mailbox_.id(), last_window_};
}

void Directory::send(int rank, std::uint32_t mailbox, std::string message) {
  if (!is_closed_) job::send_header(job_, rank, mailbox, std::move(message));
}

void Directory::turn_away(int sender, const Head& head) {
  if (!head.awaits_answer()) return;
  const Head answer{.kind = Head::Kind::closed,
                    .window = head.answer_to.window,
                    .to = head.from,
                    .from = head.to};
  send(sender, head.answer_to.mailbox, answer.encode());
}

void Directory::run_deferred() {
  while (const auto message = inbox_.take()) {
    protocol::WireReader in{message->info.header().as_span()};
    const std::optional<Head> head = Head::decode(in);
    if (!head || std::cmp_greater_equal(message->sender, job_.size())) continue;
    const auto sender = static_cast<int>(message->sender);
    if (const auto found = windows_.find(head->window); found != windows_.end()) {
      found->second->on_message(sender, *head, in.rest());
    } else {
      turn_away(sender, *head);
    }
  }
}

void Directory::close() {
  if (std::exchange(is_closed_, true)) return;
  leave_list<DeferredTask>(*this);
  inbox_.close();
  mailbox_.close();
}

}  // namespace halyard::communicator::one_sided

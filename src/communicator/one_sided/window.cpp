#include "communicator/one_sided/window.hpp"

#include <mutex>
#include <utility>

#include "core/asio_errors.hpp"
#include "transfer/region_state.hpp"

namespace halyard::communicator::one_sided {

Window::Window(std::shared_ptr<CommunicatorState> communicator,
               const detail::MakeWindowDescriptor& plan)
    : communicator_{std::move(communicator)},
      control_block_{communicator_->job().control_block()},
      directory_{Directory::of(*communicator_->resources())},
      address_{directory_.add(*this)},
      custom_{plan.custom} {
  if (plan.kind == detail::WindowMemory::attached) attached_ = std::make_unique<AttachedPieces>();
}

void Window::open(std::vector<WindowPart> parts, SharedSegment segment) {
  parts_ = std::move(parts);
  segment_ = std::move(segment);
  for (const EarlyMessage& early : std::exchange(early_, {}))
    on_message(early.sender, early.head, early.body);
}

void Window::close_unopened(std::vector<WindowPart> parts, SharedSegment segment) {
  shut_down();
  parts_ = std::move(parts);
  segment_ = std::move(segment);
  if (is_this_processes()) close_own_part();
}

error_code Window::find_obstacle(int rank, bool has_closed) const {
  if (is_closed_) return Error::worker_closed;  // Nothing else closes a window that has a handle.
  if (const error_code obstacle = communicator_->obstacle(rank)) return obstacle;
  return has_closed ? failure_of(rank, Error::peer_closed) : error_code{};
}

error_code Window::failure_of(int rank, const error_code& error) const {
  if (error != Error::peer_closed) return communicator_->explain(error, rank);
  return explained(error, group().name(rank) + " has closed its part of the window");
}

error_code Window::failure_of(int rank, Refusal refusal) const {
  const std::string owner = group().name(rank);
  switch (refusal) {
    case Refusal::out_of_bounds:
      return explained(Error::out_of_bounds, "the access lies outside the window of " + owner);
    case Refusal::undefined:
      return explained(Error::bad_argument, owner + " has no such operator for these elements");
    case Refusal::holder_left:
      return explained(Error::peer_closed,
                       "a rank has gone without giving back the lock on " + owner);
    case Refusal::holder_died:
      return explained(Error::peer_lost, "a rank that may hold the lock on " + owner + " has died");
    default:
      return failure_of(rank, Error::protocol_violation);
  }
}

Head Window::head_for(int rank, Head::Kind kind) {
  return {.kind = kind,
          .window = part(rank).address.window,
          .to = static_cast<std::uint32_t>(rank),
          .from = static_cast<std::uint32_t>(group().rank()),
          .answer_to = address_};
}

void Window::send(int rank, std::string message) {
  directory_.send(group()[rank].job_rank, part(rank).address.mailbox, std::move(message));
}

void Window::on_message(int sender, const Head& head, Bytes body) {
  if (parts_.empty()) return early_.push_back({sender, head, {body.begin(), body.end()}});
  if (head.from >= parts_.size()) return;
  const auto from = static_cast<int>(head.from);
  if (group()[from].job_rank != sender) return;
  switch (head.kind) {
    case Head::Kind::steps: {
      std::string answers = head_for(from, Head::Kind::answers).encode();
      ServedPart{part(group().rank()), attached(), custom_}.serve(body, answers);
      return send(from, std::move(answers));
    }
    case Head::Kind::answers:
      return queue_for(from).on_answers(body);
    case Head::Kind::lock_answer:
      return queue_for(from).on_lock_answer(head);
    case Head::Kind::region_request:
      return offer_region(from);
    case Head::Kind::region:
      return queue_for(from).on_region(body);
    case Head::Kind::closed:
      return queue_for(from).close(failure_of(from, Error::peer_closed));
    default:
      return locks_.on_message(from, head);
  }
}

// Without an answer, the origin stays with messages.
void Window::offer_region(int origin) {
  const WindowPart& own = part(group().rank());
  if (!region_ && attempt([&] { region_ = transfer::expose(engine(), {own.memory, own.size}); }))
    return;
  const RegionHandle handle = region_.handle();
  send(origin, head_for(origin, Head::Kind::region).encode().append(view_of(handle).as_string()));
}

// Either a rank that has the kernel copy sees the flag, or this one waits for that copy.
void Window::close_own_part() {
  const WindowPart& own = part(group().rank());
  own.control->is_closed = true;
  if (own.start == 0) return;
  for (const WindowPart& other : parts_) {
    if (other.control != nullptr) const std::scoped_lock copying{other.control->copying};
  }
}

void Window::shut_down() {
  if (std::exchange(is_closed_, true)) return;
  directory_.remove(address_);
  for (const EarlyMessage& early : early_) directory_.turn_away(early.sender, early.head);
  if (!parts_.empty() && is_this_processes()) {
    close_own_part();
    for (auto& [rank, queue] : queues_) queue.close(aborted());
    locks_.close();
  }
  engine().resources().retire(*this);
}

}  // namespace halyard::communicator::one_sided

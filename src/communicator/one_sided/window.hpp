#pragma once

#include <halyard/collective/distributed_window.hpp>
#include <halyard/transfer/region.hpp>
#include <memory>
#include <unordered_map>
#include <vector>

#include "communicator/one_sided/directory.hpp"
#include "communicator/one_sided/locks.hpp"
#include "communicator/one_sided/part.hpp"
#include "communicator/one_sided/serving.hpp"
#include "communicator/one_sided/target_queue.hpp"
#include "communicator/state.hpp"

namespace halyard::communicator::one_sided {

/// The state of a `DistributedWindow`. It exists from the start of the collective that makes it,
/// because a rank that finishes that sooner may send to it.
class Window final : public Resource, private Directory::Recipient {
 public:
  Window(std::shared_ptr<CommunicatorState> communicator, const detail::MakeWindowDescriptor& plan);

  /// `segment` has the parts' controls.
  void open(std::vector<WindowPart> parts, SharedSegment segment);
  /// Instead of `open`, if the collective fails on this rank after it has mapped the segment. Other
  /// ranks may have finished, and must not use this one's memory.
  void close_unopened(std::vector<WindowPart> parts, SharedSegment segment);

  [[nodiscard]] CommunicatorState& communicator() const { return *communicator_; }
  [[nodiscard]] const job::Group& group() const { return communicator_->group(); }
  [[nodiscard]] messaging::Engine& engine() const { return communicator_->job().engine(); }
  [[nodiscard]] const job::NodeControlBlock& control_block() const { return *control_block_; }
  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] detail::CustomCombine custom() const { return custom_; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  /// False in a forked child, which must leave the window to its parent.
  [[nodiscard]] bool is_this_processes() const { return !segment_.is_inherited(); }

  WindowPart& part(int rank) { return parts_[static_cast<std::size_t>(rank)]; }
  /// Throws `bad_argument` if there is no such rank.
  WindowPart& checked_part(int rank) {
    require_rank(rank, group().size(), "the part's rank");
    return part(rank);
  }
  /// Null unless the window's memory is attached.
  AttachedPieces* attached() { return attached_.get(); }
  Locks& locks() { return locks_; }
  TargetQueue& queue_for(int rank) { return queues_.try_emplace(rank, *this, rank).first->second; }

  /// What a rank watches while it waits for the lock on `rank`, which must share its segment.
  job::NodeControlBlock::Subject subject_of(int rank) {
    return {&part(rank).control->watchers, job::NodeControlBlock::topic_of(segment_, rank)};
  }

  /// Why the part of `rank` cannot be used, as far as this rank knows.
  error_code obstacle(int rank) {
    const PartControl* control = part(rank).control;
    const bool has_closed = control != nullptr && control->is_closed;
    if (!communicator_->is_troubled() && !has_closed && !is_closed_) [[likely]]
      return {};
    return find_obstacle(rank, has_closed);
  }
  /// These name the part's rank and the cause.
  [[nodiscard]] error_code failure_of(int rank, const error_code& error) const;
  [[nodiscard]] error_code failure_of(int rank, Refusal refusal) const;

  Head head_for(int rank, Head::Kind kind);
  void send(int rank, std::string message);

  /// Waits until no rank uses this one's part through a region. Not for the loop's callbacks.
  void drop_region() { region_ = {}; }

  void say_goodbye() override { shut_down(); }
  void shut_down() override;

 private:
  struct EarlyMessage {
    int sender = 0;
    Head head;
    std::vector<std::byte> body;
  };

  void on_message(int sender, const Head& head, Bytes body) override;
  [[nodiscard]] error_code find_obstacle(int rank, bool has_closed) const;
  void offer_region(int origin);
  void close_own_part();

  std::shared_ptr<CommunicatorState> communicator_;
  std::shared_ptr<job::NodeControlBlock> control_block_;
  Directory& directory_;
  Address address_;
  detail::CustomCombine custom_;
  std::unique_ptr<AttachedPieces> attached_;
  SharedSegment segment_;
  /// Empty until the window is open.
  std::vector<WindowPart> parts_;
  std::vector<EarlyMessage> early_;
  /// Of this rank's part. Empty until another rank asks for it.
  Region region_;
  std::unordered_map<int, TargetQueue> queues_;
  Locks locks_{*this};
  bool is_closed_ = false;
};

struct WindowHandle final : messaging::Handle {
  WindowHandle(std::shared_ptr<messaging::Handle> its_communicator,
               std::shared_ptr<Window> its_window);
  ~WindowHandle();

  /// Returns the program's handle. The end of its last copy closes the window.
  static DistributedWindow create(std::shared_ptr<messaging::Handle> communicator,
                                  std::shared_ptr<Window> window);

  std::shared_ptr<messaging::Handle> communicator;
  std::shared_ptr<Window> window;
};

inline Window& window_of(detail::Object& handle) {
  return *static_cast<WindowHandle&>(handle).window;
}

}  // namespace halyard::communicator::one_sided

#pragma once

#include <halyard/collective/communicator.hpp>
#include <memory>

#include "collective/recovery/agreements.hpp"
#include "collective/recovery/revocation.hpp"
#include "collective/sequencer.hpp"
#include "messaging/handles.hpp"

namespace halyard::communicator {

using job::Connection;

/// A communicator's mailboxes on this rank. They open before other ranks learn their ids.
struct Mailboxes {
  explicit Mailboxes(protocol::Matcher& matcher)
      : tagged{matcher}, collective{matcher}, partitioned{matcher, tagged} {}

  [[nodiscard]] job::MailboxIds ids() const { return {tagged.id(), collective.id()}; }

  protocol::Mailbox tagged;
  protocol::Mailbox collective;
  protocol::Mailbox partitioned;
};

/// Null for an empty segment.
inline std::unique_ptr<collective::Ring> ring_in(SharedSegment segment, const job::Group& group) {
  if (segment.data() == nullptr) return nullptr;
  return std::make_unique<collective::Ring>(std::move(segment), group.place_in_cluster(),
                                            static_cast<int>(group.cluster().size()));
}

/// For `obstacle`, where an operation needs no rank in particular.
inline constexpr int kNoRank = -2;
/// For `obstacle`, where the death of any rank may block an operation.
inline constexpr int kAllRanks = -4;
/// For `obstacle`: like `any_source`, for a receive that this rank's own send may also end.
inline constexpr int kAnySourceOrSelf = -5;

/// A communicator's operation that is not a collective. Its failure affects no other operation.
class PointToPoint : public ListHook<PointToPoint> {
 public:
  /// The rank that the operation cannot succeed without, `any_source` or a constant above.
  [[nodiscard]] virtual int needed_rank() const { return kNoRank; }
  /// Ends the operation. It must not use the communicator again: a moving payload may outlast it.
  virtual void fail(const error_code& obstacle) = 0;
  /// For the rank's report, which leaves it out if there is no `Pending`.
  virtual collective::Reporter::Entry entry() { return {}; }

 protected:
  ~PointToPoint() = default;
};

/// The state of a `Communicator`.
class CommunicatorState final : public Resource,
                                private job::Job::User,
                                private collective::Reporter::Source {
 public:
  static Communicator create(std::shared_ptr<collective::JobResources> resources, job::Group group,
                             std::unique_ptr<Mailboxes> mailboxes,
                             std::unique_ptr<collective::Ring> ring);

  CommunicatorState(std::shared_ptr<collective::JobResources> resources, job::Group group,
                    std::unique_ptr<Mailboxes> mailboxes, std::unique_ptr<collective::Ring> ring);

  [[nodiscard]] job::Job& job() const { return *job_; }
  [[nodiscard]] const job::Group& group() const override { return group_; }
  [[nodiscard]] diagnosis::CommunicatorId id() const { return id_; }
  /// For an operation that was added: null once it may no longer use the communicator.
  static Inquirer* inquirer_for(const PointToPoint& operation,
                                const CommunicatorState* communicator) {
    return in_list<PointToPoint>(operation) ? &communicator->resources_->inquiry : nullptr;
  }
  [[nodiscard]] protocol::Mailbox& tagged() const { return mailboxes_->tagged; }
  [[nodiscard]] protocol::Mailbox& partitioned() const { return mailboxes_->partitioned; }
  [[nodiscard]] const std::shared_ptr<collective::JobResources>& resources() const {
    return resources_;
  }
  collective::Sequencer& collectives() { return sequencer_; }
  collective::Agreements& agreements() { return agreements_; }

  /// Makes a communicator of some of this one's ranks. It has no ring, but its duplicates get one.
  [[nodiscard]] Communicator make_by_messages(std::vector<job::Group::Member> members,
                                              std::unique_ptr<Mailboxes> mailboxes) const;

  collective::FailedRanks& failed_ranks();
  void revoke() { revocation_.begin(group_.rank()); }
  bool is_revoked();
  /// While it is set, all operations fail, whichever ranks they need, after a new death in the job
  /// or a member's failure that is not acknowledged.
  void set_fails_at_any_death(bool fails);
  /// Tagged messages come only from `count` ranks, from `first` on. A receive from any source then
  /// fails once those have gone.
  void limit_sources(int first, int count) {
    first_source_ = first;
    end_of_sources_ = first + count;
  }

  /// Registers `operation`, to be failed when a death, a leave or the communicator's end blocks it.
  void add(PointToPoint& operation) { operations_.push_back(operation); }
  /// Fails `operation` if it is blocked already.
  void check(PointToPoint& operation) const;

  /// The error for an operation that needs `rank`, which is as for `needed_rank`, or none.
  [[nodiscard]] error_code obstacle(int rank) const {
    if (!is_troubled_) [[likely]]
      return {};
    return find_obstacle(rank);
  }
  [[nodiscard]] bool is_obstructed(int rank) const { return is_troubled_ && find_obstacle(rank); }
  /// False if there is no obstacle for any rank.
  [[nodiscard]] bool is_troubled() const { return is_troubled_; }

  /// Translates the error of a message to or from `rank` into one that names the rank and cause.
  [[nodiscard]] error_code explain(const error_code& error, int rank) const;

  /// Makes sure that the end of `rank` will be noticed. For `any_source` it watches all ranks, or
  /// in a large group some at first, and more for as long as a receive waits.
  /// False if the communicator is revoked.
  bool watch(int rank) {
    if (watches_all_) return true;
    rank == any_source ? watch_all() : job_->watch(group_[rank].job_rank);
    return !revocation_.has_begun();
  }

  void say_goodbye() override { shut_down(); }
  void shut_down() override;

 private:
  void on_job_news() override;
  void list_operations(std::vector<collective::Reporter::Entry>& entries,
                       std::size_t most) override;
  void list_unmatched(std::vector<diagnosis::Unmatched>& messages, std::size_t most) override;
  void take_deaths();
  void on_revoked(int rank);
  void on_agreement();
  void watch_all();
  void extend_watch(int more);
  void on_extension_due();
  [[nodiscard]] bool awaits_any_source() const;
  void check_operations();
  [[nodiscard]] error_code find_obstacle(int rank) const;
  [[nodiscard]] error_code unacknowledged_failure() const;
  [[nodiscard]] error_code obstacle_for_any_source() const;
  [[nodiscard]] error_code death_of(int rank) const;

  std::shared_ptr<job::Job> job_;
  job::Group group_;
  diagnosis::CommunicatorId id_ = collective::id_of(*job_, group_);
  std::unique_ptr<Mailboxes> mailboxes_;
  std::shared_ptr<collective::JobResources> resources_;
  collective::Sequencer sequencer_;
  List<PointToPoint, PointToPoint> operations_;
  bool watches_all_ = false;
  bool is_troubled_ = false;
  bool is_closed_ = false;
  /// `watch_all` has run, and `next_extension_` now adds the ranks that it left out.
  bool has_begun_watch_ = false;
  bool fails_at_any_death_ = false;
  /// Why all operations fail, such as a revocation or the communicator's end.
  error_code failure_;
  /// How many of the job's deaths it has dealt with.
  std::size_t deaths_taken_ = 0;
  int first_source_ = 0;
  int end_of_sources_ = group_.size();
  collective::FailedRanks failed_ranks_;
  collective::Revocation revocation_{*job_, resources_->notices, group_,
                                     [this](int rank) { on_revoked(rank); }};
  collective::Agreements agreements_{*job_, resources_->notices, group_, failed_ranks_,
                                     [this] { on_agreement(); }};
  CallbackTimer next_extension_{[this] { on_extension_due(); }};
};

struct CommunicatorHandle final : messaging::Handle {
  explicit CommunicatorHandle(std::shared_ptr<CommunicatorState> its_communicator);
  ~CommunicatorHandle();

  std::shared_ptr<CommunicatorState> communicator;
};

inline CommunicatorState& communicator_of(detail::Object& handle) {
  return *static_cast<CommunicatorHandle&>(handle).communicator;
}

inline CommunicatorState& communicator_behind(const Communicator& handle) {
  return communicator_of(*detail::HandleAccess::state_of(handle));
}

/// Ends the communicator, if any. Dropping its handle from inside the loop would keep the process
/// in the job until the worker's next poll.
inline void end_now(const Communicator& handle) {
  if (handle) communicator_behind(handle).shut_down();
}

/// Throws `empty_handle` for null.
inline CommunicatorState& state_behind(const std::shared_ptr<detail::Object>& handle) {
  return *messaging::state_of<CommunicatorHandle>(handle).communicator;
}

}  // namespace halyard::communicator

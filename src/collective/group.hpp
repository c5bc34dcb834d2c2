#pragma once

#include <halyard/collective/communicator.hpp>
#include <memory>

#include "collective/sequencer.hpp"
#include "messaging/handles.hpp"

namespace halyard::collective {

/// This rank's side of `MailboxIds`. They are opened before the others hear of them.
struct Mailboxes {
  explicit Mailboxes(protocol::Matcher& matcher) : tagged{matcher}, collective{matcher} {}

  [[nodiscard]] MailboxIds ids() const { return {tagged.id(), collective.id()}; }

  protocol::Mailbox tagged;
  protocol::Mailbox collective;
};

/// An operation of a communicator that is not a collective. It ends only itself, however it fails.
class Dependent : public ListHook<Dependent> {
 public:
  /// Ends the operation if it can no longer succeed.
  virtual void check_hope() = 0;

 protected:
  ~Dependent() = default;
};

/// What is behind a `Communicator`.
class Group final : public messaging::Resource, private Job::User {
 public:
  /// Returns the user's handle.
  static Communicator create(std::shared_ptr<Job> job, Roster roster,
                             std::unique_ptr<Mailboxes> mailboxes, SharedSegment ring);
  Group(std::shared_ptr<Job> job, Roster roster, std::unique_ptr<Mailboxes> mailboxes,
        SharedSegment ring);

  [[nodiscard]] Job& job() const { return *job_; }
  [[nodiscard]] const std::shared_ptr<Job>& shared_job() const { return job_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] protocol::Mailbox& tagged() const { return mailboxes_->tagged; }
  Sequencer& collectives() { return sequencer_; }

  /// Keeps the operation informed for as long as it lives.
  void add(Dependent& dependent) { dependents_.push_back(dependent); }

  [[nodiscard]] bool is_untroubled() const {
    return !closed_ && !job_->death() && !job_->has_any_left();
  }

  /// Why nothing more can come from a rank, from `any_source`, or with `kNoRank` be done at all.
  [[nodiscard]] error_code obstacle(int rank) const {
    if (is_untroubled()) [[likely]]
      return {};
    return find_obstacle(rank);
  }

  /// The error of a transfer with a rank, with the cause and the rank named.
  [[nodiscard]] error_code explain(const error_code& error, int rank) const;

  /// So that the end of that rank, or of `any_source`, will be noticed.
  void watch(int rank) { rank == any_source ? watch_all() : job_->watch(roster_[rank].job_rank); }

  void say_goodbye() override { shut_down(); }
  void shut_down() override;

 private:
  void on_job_news() override;
  void on_notice(const Notice& notice) override { sequencer_.on_notice(notice); }
  void watch_all();
  void inform_dependents();
  [[nodiscard]] error_code find_obstacle(int rank) const;

  std::shared_ptr<Job> job_;
  Roster roster_;
  std::unique_ptr<Mailboxes> mailboxes_;
  Sequencer sequencer_;
  List<Dependent, Dependent> dependents_;
  bool watches_all_ = false;
  error_code closed_;
};

/// For `obstacle`, where an operation needs no rank in particular.
inline constexpr int kNoRank = -2;

struct CommunicatorState final : messaging::Handle {
  explicit CommunicatorState(std::shared_ptr<Group> its_group);
  ~CommunicatorState();

  std::shared_ptr<Group> group;
};

inline Group& group_of(detail::Object& communicator) {
  return *static_cast<CommunicatorState&>(communicator).group;
}

/// Ends an operation that has not been started.
inline void conclude(messaging::Engine& engine, detail::Completion& completion,
                     const error_code& error) {
  completion.error = error;
  engine.complete(completion);
}

}  // namespace halyard::collective

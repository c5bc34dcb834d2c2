#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "collective/failure_record.hpp"
#include "collective/signature.hpp"
#include "job/group.hpp"
#include "job/header_messages.hpp"

namespace halyard::collective {

/// What a communicator's ranks tell each other when a collective stalls or fails, and to recover.
struct Notice {
  enum class Kind : std::uint32_t {
    question,
    answer,
    failure,
    /// `awaited` is the rank that revoked.
    revocation,
    /// `call` is its number, and the body its message.
    agreement,
    /// The sender has dropped the communicator, and takes no part in the last two.
    absence,
    /// The start or the middle of a body, whose end comes with the sender's next other notice.
    part,
    // The rest are for the job, and name no communicator.
    report_request,
    /// The body is a `diagnosis::Report`.
    report,
    /// The body is the shift of the sender's trace.
    clock_request,
    /// The body is the time by the sender's trace, or for a rank of its host its shift.
    clock,
  };

  // Values that `awaited` can have in an answer, in place of a rank.
  static constexpr std::int32_t kNotStarted = -1;
  static constexpr std::int32_t kPassed = -2;
  /// The answering rank has dropped the communicator, or is too far ahead to remember the call.
  static constexpr std::int32_t kLostTrack = -3;

  Kind kind{};
  // Each side names the communicator by its tagged mailbox's id. `to` and `from` are ranks in it.
  std::uint32_t to_communicator = 0;
  std::uint32_t from_communicator = 0;
  std::int32_t to = 0;
  std::int32_t from = 0;
  std::int32_t awaited = 0;
  /// The asker's current call.
  std::uint64_t call = 0;
  FailureRecord failure_record{};
  History history{};

  [[nodiscard]] Notice answer(std::int32_t state) const {
    return {Kind::answer, from_communicator, to_communicator, from, to, state, call};
  }
};

static_assert(std::has_unique_object_representations_v<Notice>);

/// Carries a job's notices, each as the header of an empty message, to the communicator that they
/// are for. A body follows in the header too, so a stopped sender holds up no other's notices.
class Notices final : private DeferredTask {
 public:
  class Listener {
   public:
    /// Called from the loop, with each of the communicator's notices. `from` is one of its ranks.
    virtual void on_notice(const Notice& notice, std::string_view body) = 0;

   protected:
    ~Listener() = default;
  };

  class JobListener {
   public:
    /// Called from the loop. `sender` is a rank of the job.
    virtual void on_job_notice(int sender, Notice::Kind kind, std::string_view body) = 0;
    virtual void on_notices_closed() {}

   protected:
    ~JobListener() = default;
  };

  Notices(job::Job& job, std::unique_ptr<protocol::Mailbox> mailbox);
  Notices(const Notices&) = delete;
  Notices& operator=(const Notices&) = delete;
  ~Notices() { close(); }

  /// Removing the last listener stops all receiving.
  void add(const job::Group& group, Listener& listener);
  void remove(const job::Group& group, const Listener& listener);

  /// Addresses the notice to the group's `rank`, and sends it. It is lost if that rank has gone.
  void send(const job::Group& group, int rank, Notice notice, std::string_view body = {});
  void send_in_job(int job_rank, Notice::Kind kind, std::string_view body = {});
  /// The listener must last until the last communicator is removed.
  void add(JobListener& listener) { job_listeners_.push_back(&listener); }
  /// Delivers the notices that have arrived.
  void run_deferred() override;

 private:
  struct Arrival {
    /// In the job.
    int sender = 0;
    Notice notice;
    std::string body;
  };

  struct Audience {
    int ranks = 0;
    std::vector<Listener*> listeners;
  };

  void send_in_parts(int job_rank, const Notice& notice, std::string_view body);
  void send_one(int job_rank, const Notice& notice, std::string_view body = {});
  void take(int sender, Bytes header);
  void deliver(Arrival arrival);
  void close();

  job::Job& job_;
  std::unique_ptr<protocol::Mailbox> mailbox_;
  /// By the id of the communicator's tagged mailbox.
  std::map<std::uint32_t, Audience> audiences_;
  std::vector<JobListener*> job_listeners_;
  /// By sender.
  std::map<int, std::string> unfinished_bodies_;
  /// For communicators that this rank is still creating. Nobody would send them again.
  std::vector<Arrival> early_;
  /// Nothing else tells when the creation of a communicator has failed.
  CallbackTimer next_look_at_early_{[this] { run_deferred(); }};
  job::HeaderInbox inbox_{job_.engine(), *mailbox_, *this};
  bool closed_ = false;
};

}  // namespace halyard::collective

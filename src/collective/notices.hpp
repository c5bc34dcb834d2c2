#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <type_traits>

#include "collective/failure_record.hpp"
#include "collective/signature.hpp"
#include "job/group.hpp"
#include "job/rank_messages.hpp"

namespace halyard::collective {

/// What a communicator's ranks tell each other when a collective stalls or fails.
struct Notice {
  enum class Kind : std::uint32_t { question, answer, failure };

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
/// are for.
class Notices final : private DeferredTask {
 public:
  class Listener {
   public:
    /// Called from the loop.
    virtual void on_notice(const Notice& notice) = 0;

   protected:
    ~Listener() = default;
  };

  Notices(job::Job& job, std::unique_ptr<protocol::Mailbox> mailbox);
  Notices(const Notices&) = delete;
  Notices& operator=(const Notices&) = delete;
  ~Notices() { close(); }

  /// `id` is the communicator's tagged mailbox. Removing the last listener stops all receiving.
  void add(std::uint32_t id, Listener& listener);
  void remove(std::uint32_t id);

  /// Addresses the notice to the group's `rank`, and sends it.
  void send(const job::Group& group, int rank, Notice notice);
  /// Sends to the job's `rank`. The notice is lost if that rank has gone.
  void send(int rank, const Notice& notice);
  /// Delivers the notices that have arrived.
  void run_deferred() override;

 private:
  struct Receive final : job::RankReceive {
    explicit Receive(Notices& its_owner);
    void finish(const error_code& error) override;

    using job::RankReceive::found;
    Notices& owner;
    std::optional<error_code> result;
  };

  void listen();
  void deliver(int rank, const Notice& notice);
  void close();

  job::Job& job_;
  std::unique_ptr<protocol::Mailbox> mailbox_;
  std::map<std::uint32_t, Listener*> listeners_;
  /// Failures of communicators that this rank is still creating. Kept, as nobody would resend them.
  std::map<std::uint32_t, Notice> early_failures_;
  std::optional<Receive> receive_;
  bool closed_ = false;
};

}  // namespace halyard::collective

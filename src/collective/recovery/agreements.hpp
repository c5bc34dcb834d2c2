#pragma once

#include <map>

#include "collective/notices.hpp"
#include "collective/recovery/agreement.hpp"
#include "collective/recovery/failed_ranks.hpp"

namespace halyard::collective {

/// Runs a communicator's agreements, one after the other, by notices. They are apart from its
/// collectives, and work after those have failed.
class Agreements final : private Notices::Listener, private DeferredTask {
 public:
  /// One agreement, or several in a row. It is called from the loop.
  class Operation : public ListHook<Operation> {
   public:
    /// Its turn has come, and lasts until `finish`.
    virtual void begin() = 0;
    virtual void on_decision(const Agreement::Value& decided) = 0;
    /// It has lost its place in the queue.
    virtual void on_failure(const error_code& error) = 0;

   protected:
    ~Operation() = default;
  };

  /// It adds to `failed` the ranks that an agreement has done without, and then calls `on_decided`.
  Agreements(job::Job& job, Notices& notices, const job::Group& group, FailedRanks& failed,
             std::function<void()> on_decided);

  void add(Operation& operation);
  // For the operation whose turn it is.
  void contribute(Agreement::Value own);
  void finish();

  void on_job_news();
  /// Fails the operations, and all later ones. Those who wait for this rank go on without it.
  void stop(const error_code& error);
  void close();

  /// The ranks that the current agreement waits for.
  [[nodiscard]] Agreement::Ranks awaited() const;

 private:
  void on_notice(const Notice& notice, std::string_view body) override;
  void run_deferred() override;
  Agreement& numbered(std::uint64_t number);
  void note_absent_ranks();
  void send(std::uint64_t number, const Agreement::Outgoing& messages) const;
  void conclude(const Agreement::Value& decided);

  job::Job& job_;
  Notices& notices_;
  const job::Group& group_;
  FailedRanks& failed_;
  std::function<void()> on_decided_;
  List<Operation, Operation> queue_;
  bool has_begun_ = false;
  /// The ranks that have dropped the communicator, or that an agreement has done without.
  std::set<int> absent_;
  /// The first that this rank has not decided. No other rank is more than one ahead or behind.
  std::uint64_t current_ = 0;
  std::map<std::uint64_t, Agreement> open_;
  error_code failure_;
};

}  // namespace halyard::collective

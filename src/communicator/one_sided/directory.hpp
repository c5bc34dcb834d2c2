#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "collective/job_resources.hpp"
#include "communicator/one_sided/wire.hpp"
#include "job/header_messages.hpp"

namespace halyard::communicator::one_sided {

/// Delivers the messages of a job's windows. It outlasts them, and so can tell an origin that a
/// window has closed.
class Directory final : public collective::Notices::JobListener, private DeferredTask {
 public:
  class Recipient {
   public:
    /// Called from the loop. `sender` is a rank of the job.
    virtual void on_message(int sender, const Head& head, Bytes body) = 0;

   protected:
    ~Recipient() = default;
  };

  static Directory& of(collective::JobResources& resources);

  explicit Directory(job::Job& job);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() { close(); }

  Address add(Recipient& window);
  void remove(const Address& address) { windows_.erase(address.window); }

  /// `rank` is one of the job.
  void send(int rank, std::uint32_t mailbox, std::string message);
  /// Answers a message to a window that has closed.
  void turn_away(int sender, const Head& head);

 private:
  void on_job_notice(int /*sender*/, collective::Notice::Kind /*kind*/,
                     std::string_view /*body*/) override {}
  void on_notices_closed() override { close(); }
  void run_deferred() override;
  void close();

  job::Job& job_;
  protocol::Mailbox mailbox_;
  job::HeaderInbox inbox_;
  std::unordered_map<std::uint32_t, Recipient*> windows_;
  std::uint32_t last_window_ = 0;
  bool is_closed_ = false;
};

}  // namespace halyard::communicator::one_sided

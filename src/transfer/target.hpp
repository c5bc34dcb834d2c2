#pragma once

#include <atomic>
#include <functional>
#include <halyard/memory/buffer.hpp>
#include <memory>
#include <string>
#include <vector>

#include "messaging/connection.hpp"
#include "progress/pending.hpp"
#include "transfer/access.hpp"
#include "transfer/extent_table.hpp"
#include "transfer/mapped_memory.hpp"

namespace halyard::transfer {

/// What all workers and grants of one region share. Any thread may use it.
struct RegionMemory {
  /// `its_mapped` may be null.
  RegionMemory(Buffer its_buffer, std::shared_ptr<MappedMemory> its_mapped, bool read_only);

  /// Lets no further access start, except by put and get.
  void close();

  Buffer buffer;
  std::shared_ptr<MappedMemory> mapped;
  Description description;
  std::atomic<bool> is_closed = false;
  /// How many workers serve it.
  std::atomic<int> workers = 0;
};

/// What one worker's peers can access by one id: a region or a grant. It knows the accesses that
/// are using it, and who waits for their end.
class Target : public std::enable_shared_from_this<Target> {
 public:
  /// An access by messages, or a region's grant, for as long as it may touch the memory.
  class User : public ListHook<User> {
   public:
    /// Asks it to end soon.
    virtual void hurry() = 0;
    /// From now on it is cut off if it stalls while somebody waits for the target's end.
    virtual void watch_for_stall() = 0;

   protected:
    ~User() = default;
  };

  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  [[nodiscard]] messaging::Engine& engine() const { return engine_; }
  [[nodiscard]] const std::shared_ptr<RegionMemory>& memory() const { return memory_; }
  [[nodiscard]] const Description& description() const { return description_; }
  /// Appends the memory that an access means by `run`, or returns why it cannot.
  [[nodiscard]] Error locate(Extent run, std::vector<MutableView>& pieces) const;

  // The functions below need the worker lock.

  /// Whether a peer may open it by `name`, or with no name, use it at all.
  [[nodiscard]] virtual bool admits(const messaging::Connection& peer,
                                    const std::string& name) const = 0;
  /// The answer to an open by a peer that it admits.
  virtual Answer open(messaging::Connection& peer, bool wants_key) = 0;

  [[nodiscard]] bool is_revoked() const { return is_revoked_; }
  [[nodiscard]] bool is_in_use() const { return !users_.empty(); }
  [[nodiscard]] bool is_awaited() const { return !waits_.empty() || !callbacks_.empty(); }
  void add(User& user) { users_.push_back(user); }
  void remove(User& user);

  /// Takes it from the worker's server, and lets no further access start. It may be called again.
  void revoke();
  // After `revoke`. These complete when no peer touches the memory any more, maybe inside the call.
  void await_end(Request& request, Timeout timeout);
  void await_end(std::function<void(const error_code&)> on_end);
  void end_waits(const error_code& error);

 protected:
  /// What is left of those who use the memory without this worker.
  enum class Outsiders : std::uint8_t { gone, leaving, waited_for };

  Target(messaging::Engine& engine, std::shared_ptr<RegionMemory> memory,
         const Description& description, ExtentTable table);

  [[nodiscard]] const ExtentTable& table() const { return table_; }

  /// Called once, to close the ways that do not lead through the server.
  virtual void on_revoke() = 0;
  /// Called repeatedly while the end is awaited and no user is left. It throws to fail the waits.
  virtual Outsiders evict_some(Clock::duration waited) = 0;

 private:
  class Eviction;

  void for_each_user(void (User::*action)());
  void finish_if_unused();

  messaging::Engine& engine_;
  std::shared_ptr<RegionMemory> memory_;
  Description description_;
  ExtentTable table_;
  bool is_revoked_ = false;
  bool is_evicting_ = false;
  List<User, User> users_;
  List<QueuedPending> waits_;
  std::vector<std::function<void(const error_code&)>> callbacks_;
};

}  // namespace halyard::transfer

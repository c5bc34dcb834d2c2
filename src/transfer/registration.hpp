#pragma once

#include <halyard/memory/buffer.hpp>
#include <memory>
#include <string>
#include <vector>

#include "messaging/pending.hpp"
#include "transfer/access.hpp"
#include "transfer/mapped_memory.hpp"

namespace halyard::transfer {

/// A region at its owner: its memory, the accesses that are using that, and its end.
class Registration : public std::enable_shared_from_this<Registration> {
 public:
  /// An access by messages, for as long as it may touch the memory.
  class User : public ListHook<User> {
   public:
    /// Asks it to end soon.
    virtual void hurry() = 0;
    /// Closes its connection by force, if that has moved nothing since the last call.
    virtual void end_if_stalled() = 0;

   protected:
    ~User() = default;
  };

  /// `mapped` may be null.
  Registration(messaging::Engine& engine, Buffer memory, std::shared_ptr<MappedMemory> mapped,
               bool read_only);

  [[nodiscard]] const Description& description() const { return description_; }
  [[nodiscard]] MutableView memory() { return memory_; }

  // All the rest needs the gate.

  std::vector<std::string>& names() { return names_; }
  [[nodiscard]] bool is_revoked() const { return revoked_; }
  [[nodiscard]] bool is_in_use() const { return !users_.empty(); }

  void add(User& user) { users_.push_back(user); }
  void remove(User& user);

  /// It must have been taken out of its server.
  void revoke();
  /// After `revoke`: completes when no peer touches the memory any more.
  void await_end(detail::Completion& completion, Timeout timeout);

 private:
  class Wait;

  void end_stalled_users();
  void finish_if_unused();
  void end_waits(const error_code& error);

  messaging::Engine& engine_;
  Buffer memory_;
  std::shared_ptr<MappedMemory> mapped_;
  Description description_;
  std::vector<std::string> names_;
  bool revoked_ = false;
  bool is_evicting_ = false;
  List<User, User> users_;
  List<ListHook<>> waits_;
  messaging::CallbackTimer grace_;
};

}  // namespace halyard::transfer

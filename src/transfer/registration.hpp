#pragma once

#include <halyard/memory/buffer.hpp>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "progress/pending.hpp"
#include "transfer/access.hpp"
#include "transfer/mapped_memory.hpp"
#include "transport/ucx/rma.hpp"

namespace halyard::transfer {

/// The owner's state of a region: its memory, the accesses that are using it, and the waits for its
/// deregistration.
class Registration : public std::enable_shared_from_this<Registration> {
 public:
  /// An access by messages, for as long as it may touch the memory.
  class User : public ListHook<User> {
   public:
    /// Asks the access to end soon.
    virtual void hurry() = 0;
    /// From now on the access is cut off if it stalls while somebody waits for the region's end.
    virtual void watch_for_stall() = 0;

   protected:
    ~User() = default;
  };

  /// A peer that has the region's key for put and get.
  class KeyHolder : public ListHook<KeyHolder> {
   public:
    /// The peer's accesses must fail from now on. It leaves the list.
    virtual void void_key() = 0;

   protected:
    ~KeyHolder() = default;
  };

  /// The identities of the peers that may use a name. Without a value, all may.
  using Audience = std::optional<std::set<std::string>>;

  /// `mapped` may be null.
  Registration(Scheduler& scheduler, Buffer memory, std::shared_ptr<MappedMemory> mapped,
               bool read_only);

  [[nodiscard]] const Description& description() const { return description_; }
  [[nodiscard]] MutableView memory() { return memory_; }

  // The functions below need the worker lock.

  std::map<std::string, Audience>& names() { return names_; }
  /// Whether a peer may open it by `name`, or with no name, use it at all.
  [[nodiscard]] bool is_visible_to(const std::string& identity, const std::string& name) const;
  [[nodiscard]] bool is_revoked() const { return revoked_; }
  [[nodiscard]] bool is_in_use() const { return !users_.empty(); }
  [[nodiscard]] bool is_awaited() const { return !waits_.empty(); }
  void add(User& user) { users_.push_back(user); }
  void remove(User& user);

  /// Registers the memory with the cards, unless it is, and returns its key. Throws if that fails.
  const std::string& expose(ucx::Contexts& contexts);
  void add(KeyHolder& holder) { key_holders_.push_back(holder); }
  /// No put or get touches the memory after this, until the region is opened again.
  void void_key();

  /// Lets no further access start. The server must drop the region too.
  void revoke();
  /// After `revoke`: completes when no peer touches the memory any more.
  void await_end(Request& request, Timeout timeout);

 private:
  class Eviction;

  void finish_if_unused();
  void end_waits(const error_code& error);

  Scheduler& scheduler_;
  Buffer memory_;
  std::shared_ptr<MappedMemory> mapped_;
  Description description_;
  std::map<std::string, Audience> names_;
  bool revoked_ = false;
  bool is_evicting_ = false;
  List<User, User> users_;
  List<QueuedPending> waits_;
  std::optional<ucx::ExposedMemory> exposed_;
  List<KeyHolder, KeyHolder> key_holders_;
};

}  // namespace halyard::transfer

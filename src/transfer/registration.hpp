#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "transfer/other_workers.hpp"
#include "transfer/target.hpp"
#include "transport/ucx/rma.hpp"

namespace halyard::transfer {

/// A region as one worker serves it. That of its first worker also ends it on the others.
class Registration final : public Target {
 public:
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
  using Names = std::map<std::string, Audience>;

  enum class Role : std::uint8_t { first, other };

  Registration(messaging::Engine& engine, const std::shared_ptr<RegionMemory>& memory, Role role);

  // The functions below need the worker lock.

  Names& names() { return names_; }
  /// Empty unless this is the first worker.
  OtherWorkers& others() { return others_; }
  [[nodiscard]] bool admits(const messaging::Connection& peer,
                            const std::string& name) const override;
  Answer open(messaging::Connection& peer, bool wants_key) override;

  /// Registers the memory with the cards, unless it is, and returns its key. Throws if that fails.
  const std::string& expose(ucx::Contexts& contexts);
  using Target::add;
  void add(KeyHolder& holder) { key_holders_.push_back(holder); }
  /// No put or get touches the memory after this, until the region is opened again.
  void void_key();

  /// Revokes the region on all its workers.
  void deregister();

 private:
  void on_revoke() override;
  Outsiders evict_some(Clock::duration waited) override;
  Outsiders evict_writers(MappedMemory& mapped, Clock::duration waited);

  Role role_;
  Names names_;
  OtherWorkers others_;
  std::optional<ucx::ExposedMemory> exposed_;
  List<KeyHolder, KeyHolder> key_holders_;
};

}  // namespace halyard::transfer

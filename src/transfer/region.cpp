// `Region`, the owner's handle to registered memory.

#include <halyard/transfer/region.hpp>
#include <utility>

#include "core/text.hpp"
#include "memory/measure.hpp"
#include "messaging/adapters.hpp"
#include "transfer/batch.hpp"
#include "transfer/server.hpp"

namespace halyard {
namespace transfer {
namespace {

using messaging::Engine;

struct RegionState final : messaging::Handle {
  RegionState(Engine& owner, std::shared_ptr<Registration> added)
      : Handle{owner}, registration{std::move(added)} {}

  std::shared_ptr<Registration> registration;
  Provenance provenance;
};

enum class Owner : std::uint8_t { program, region };

void let_go(const RegionState& state, Owner owner) {
  // In a forked child, the region and the worker are still the parent's.
  if (state.provenance.is_inherited()) return;
  Engine& engine = state.engine;
  if (owner == Owner::region) {
    return engine.run_in_any_order(
        [&engine, region = state.registration] { Server::remove(engine, *region); });
  }
  {
    const Scheduler::Guard guard{engine};
    Server::remove(engine, *state.registration);
    if (!state.registration->is_in_use()) return;
    Request end;
    state.registration->await_end(end, {});
    engine.wait_for(end, guard);
  }
  engine.unlock_for_handler();  // The wait may have started an operation with a queue.
}

Engine& engine_of(const Worker& worker) {
  return messaging::state_of<detail::Object>(detail::HandleAccess::share_of(worker)).engine;
}

std::shared_ptr<RegionStore> store_of(Engine& engine) {
  const Scheduler::Guard guard{engine};
  return Server::of(engine).store();
}

Region make_region(Worker& worker, Buffer memory, Owner owner, bool read_only,
                   std::shared_ptr<MappedMemory> mapped = nullptr) {
  Engine& engine = engine_of(worker);
  require_usable(memory, "the region");
  const auto region =
      std::make_shared<Registration>(engine, std::move(memory), std::move(mapped), read_only);
  const Scheduler::Guard guard{engine};
  Server::of(engine).add(region);
  const auto state = std::make_shared<RegionState>(engine, region);
  // The handle gets its own reference count, because a request that waits for the worker lock keeps
  // the state alive, and must not keep the region registered.
  return detail::HandleAccess::handle_from<Region>(
      {state.get(), [state, owner](RegionState* /*last*/) { let_go(*state, owner); }});
}

void publish(const RegionState& state, std::string_view name, Registration::Audience audience) {
  if (name.empty() || name.size() > kLongestName) {
    throw system_error{Error::bad_argument,
                       concat("a region's name has 1 to ", kLongestName, " bytes")};
  }
  const Scheduler::Guard guard{state.engine};
  Server& server = Server::of(state.engine);
  if (state.registration->is_revoked())
    throw system_error{Error::no_such_region, "publishing a region that was deregistered"};
  server.publish(state.registration, std::string{name}, std::move(audience));
}

}  // namespace
}  // namespace transfer

using messaging::state_of;
using transfer::RegionState;

Region Region::register_writable(Worker& worker, MutableView memory) {
  return transfer::make_region(worker, {memory, nullptr}, transfer::Owner::program, false);
}

Region Region::register_read_only(Worker& worker, ConstView memory) {
  return transfer::make_region(worker, {transfer::target_of({.data = memory}), nullptr},
                               transfer::Owner::program, true);
}

Region Region::allocate(Worker& worker, std::size_t size, const RegionOptions& options) {
  if (options.kind != MemoryKind::shared || size >= kImpossibleSize) {
    return transfer::make_region(worker, {options.kind, size}, transfer::Owner::region,
                                 options.read_only);
  }
  const auto mapped = std::make_shared<transfer::MappedMemory>(
      transfer::store_of(transfer::engine_of(worker)), size);
  return transfer::make_region(worker, {mapped->view(), mapped}, transfer::Owner::region,
                               options.read_only, mapped);
}

MutableView Region::view() const { return state_of<RegionState>(state_).registration->memory(); }

RegionHandle Region::handle() const {
  return transfer::handle_for(state_of<RegionState>(state_).registration->description().id);
}

void Region::publish(std::string_view name) {
  transfer::publish(state_of<RegionState>(state_), name, std::nullopt);
}

void Region::publish(std::string_view name, const std::vector<std::string>& identities) {
  transfer::publish(state_of<RegionState>(state_), name,
                    std::set<std::string>{identities.begin(), identities.end()});
}

Region::executor_type Region::get_executor() const {
  return state_of<RegionState>(state_).executor;
}

namespace detail {

void submit(DeregisterDescriptor& descriptor, Request& request) {
  const auto& state = static_cast<RegionState&>(*descriptor.target);
  transfer::Server::remove(state.engine, *state.registration);
  state.registration->await_end(request, descriptor.options.timeout);
}

std::string describe(const DeregisterDescriptor& /*descriptor*/) { return "deregister"; }

HALYARD_INSTANTIATE(DeregisterDescriptor);

}  // namespace detail
}  // namespace halyard

// `Region`, the owner's handle to registered memory.

#include <halyard/transfer/region.hpp>
#include <optional>
#include <utility>

#include "core/text.hpp"
#include "memory/measure.hpp"
#include "messaging/adapters.hpp"
#include "transfer/batch.hpp"
#include "transfer/region_state.hpp"
#include "transfer/server.hpp"

namespace halyard {
namespace transfer {
namespace {

using messaging::Engine;

using Workers = std::vector<OtherWorkers::Member>;

enum class Owner : std::uint8_t { program, region };

// No thread holds two workers' locks, so what concerns them all goes through this copy.
Workers others_of(const RegionState& state) {
  const Scheduler::Guard guard{state.engine};
  return state.registration->others().members();
}

void end_and_wait(Registration& region) {
  Engine& engine = region.engine();
  {
    const Scheduler::Guard guard{engine};
    region.revoke();
    if (!region.is_in_use()) return;
    Request end;
    region.await_end(end, {});
    engine.wait_for(end, guard);
  }
  engine.unlock_for_handler();  // The wait may have started an operation with a queue.
}

void let_go(const RegionState& state, Owner owner) {
  // In a forked child, the region and the worker are still the parent's.
  if (state.provenance.is_inherited()) return;
  if (owner == Owner::region)
    return state.engine.run_in_any_order([region = state.registration] { region->deregister(); });
  state.registration->memory()->close();
  for (const auto& worker : others_of(state)) end_and_wait(*worker.registration);
  end_and_wait(*state.registration);
}

Engine& engine_of(const Worker& worker) {
  return messaging::state_of<detail::Object>(detail::HandleAccess::share_of(worker)).engine;
}

std::shared_ptr<RegionStore> store_of(Engine& engine) {
  const Scheduler::Guard guard{engine};
  return Server::of(engine).store();
}

Region make_region(Engine& engine, Buffer memory, Owner owner, bool read_only,
                   std::shared_ptr<MappedMemory> mapped = nullptr) {
  require_usable(memory, "the region");
  const auto region = std::make_shared<Registration>(
      engine, std::make_shared<RegionMemory>(std::move(memory), std::move(mapped), read_only),
      Registration::Role::first);
  // A window calls this within a step, where a nested guard would run other threads' queued tasks.
  std::optional<Scheduler::Guard> guard;
  if (!engine.worker_lock().held_here()) guard.emplace(engine);
  Server::of(engine).add(region);
  const auto state = std::make_shared<RegionState>(region);
  // The handle gets its own reference count, because a request that waits for the worker lock keeps
  // the state alive, and must not keep the region registered.
  return detail::HandleAccess::handle_from<Region>(
      {state.get(), [state, owner](RegionState* /*last*/) { let_go(*state, owner); }});
}

void publish(const RegionState& state, const std::string& name,
             const Registration::Audience& audience) {
  if (name.empty() || name.size() > kLongestName) {
    throw system_error{Error::bad_argument,
                       concat("a region's name has 1 to ", kLongestName, " bytes")};
  }
  const auto on_worker = [&](const std::shared_ptr<Registration>& region, auto action) {
    const Scheduler::Guard guard{region->engine()};
    if (region->is_revoked() && region != state.registration) return;
    Server& server = Server::of(region->engine());
    if (region->is_revoked())
      throw system_error{Error::no_such_region, "publishing a region that was deregistered"};
    action(server, region);
  };
  // In this order, a worker that joins meanwhile is in the list, or copies the name from the first.
  const auto on_each_worker = [&](auto action) {
    on_worker(state.registration, action);
    for (const auto& worker : others_of(state)) on_worker(worker.registration, action);
  };
  // First, so that a name that one worker has taken is published on none.
  on_each_worker([&](Server& server, const auto& region) { server.require_free(name, *region); });
  on_each_worker(
      [&](Server& server, const auto& region) { server.publish(region, name, audience); });
}

/// False if the worker serves the region already, or the region has been deregistered meanwhile.
bool start_serving(const std::shared_ptr<Registration>& region, const Registration::Names& names) {
  const Scheduler::Guard guard{region->engine()};
  Server& server = Server::of(region->engine());
  if (region->is_revoked() || server.find(region->description().id) != nullptr) return false;
  for (const auto& [name, audience] : names) server.require_free(name, *region);
  server.add(region);
  for (const auto& [name, audience] : names) {
    // Another thread's `publish` may have come in between, and is the newer.
    if (!region->names().contains(name)) server.publish(region, name, audience);
  }
  return true;
}

// The first worker learns of the other before that serves anything, so no deregistration misses it.
void serve_on(const RegionState& state, Engine& engine) {
  Registration& first = *state.registration;
  std::shared_ptr<Registration> added;
  Registration::Names names;
  {
    const Scheduler::Guard guard{state.engine};
    if (first.memory()->is_closed)
      throw system_error{Error::no_such_region, "serving a region that was deregistered"};
    added = std::make_shared<Registration>(engine, first.memory(), Registration::Role::other);
    first.others().add({engine.shared_from_this(), added});
    names = first.names();
  }
  bool serves = false;
  const error_code error = attempt([&] { serves = start_serving(added, names); });
  if (serves) return;
  end_and_wait(*added);
  if (error) throw system_error{error};
}

}  // namespace

Region expose(Engine& engine, MutableView memory) {
  return make_region(engine, {memory, nullptr}, Owner::program, false);
}

}  // namespace transfer

using messaging::state_of;
using transfer::RegionState;

Region Region::register_writable(Worker& worker, MutableView memory) {
  return transfer::expose(transfer::engine_of(worker), memory);
}

Region Region::register_read_only(Worker& worker, ConstView memory) {
  return transfer::make_region(transfer::engine_of(worker),
                               {transfer::target_of({.data = memory}), nullptr},
                               transfer::Owner::program, true);
}

Region Region::allocate(Worker& worker, std::size_t size, const RegionOptions& options) {
  if (options.kind != MemoryKind::shared || size >= kImpossibleSize) {
    return transfer::make_region(transfer::engine_of(worker), {options.kind, size},
                                 transfer::Owner::region, options.read_only);
  }
  const auto mapped = std::make_shared<transfer::MappedMemory>(
      transfer::store_of(transfer::engine_of(worker)), size);
  return transfer::make_region(transfer::engine_of(worker), {mapped->view(), mapped},
                               transfer::Owner::region, options.read_only, mapped);
}

MutableView Region::view() const {
  return state_of<RegionState>(state_).registration->memory()->buffer;
}

RegionHandle Region::handle() const {
  return transfer::handle_for(state_of<RegionState>(state_).registration->description().id);
}

void Region::serve_on(Worker& worker) {
  transfer::serve_on(state_of<RegionState>(state_), transfer::engine_of(worker));
}

void Region::publish(std::string_view name) {
  transfer::publish(state_of<RegionState>(state_), std::string{name}, std::nullopt);
}

void Region::publish(std::string_view name, const std::vector<std::string>& identities) {
  transfer::publish(state_of<RegionState>(state_), std::string{name},
                    std::set<std::string>{identities.begin(), identities.end()});
}

Region::executor_type Region::get_executor() const {
  return state_of<RegionState>(state_).executor;
}

namespace detail {

void submit(DeregisterDescriptor& descriptor, Request& request) {
  const auto& state = static_cast<RegionState&>(*descriptor.target);
  state.registration->deregister();
  state.registration->await_end(request, descriptor.options.timeout);
}

std::string describe(const DeregisterDescriptor& /*descriptor*/) { return "deregister"; }

HALYARD_INSTANTIATE(DeregisterDescriptor);

}  // namespace detail
}  // namespace halyard

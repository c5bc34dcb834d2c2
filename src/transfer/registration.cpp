#include "transfer/registration.hpp"

#include <algorithm>
#include <array>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "transfer/peer.hpp"
#include "transfer/server.hpp"

namespace halyard::transfer {

Registration::Registration(messaging::Engine& engine, const std::shared_ptr<RegionMemory>& memory,
                           Role role)
    : Target{engine,
             memory,
             memory->description,
             {std::array{Extent{0, memory->buffer.size()}}, memory->buffer.size()}},
      role_{role} {
  ++memory->workers;
}

bool Registration::admits(const messaging::Connection& peer, const std::string& name) const {
  const auto lists_peer = [&](const auto& entry) {
    return !entry.second || entry.second->contains(peer.peer_identity());
  };
  if (const auto named = names_.find(name); named != names_.end()) return lists_peer(*named);
  return names_.empty() || std::ranges::any_of(names_, lists_peer);
}

Answer Registration::open(messaging::Connection& peer, bool wants_key) {
  Answer opened{.region = description()};
  if (wants_key) opened.no_key = obstacle_to_rdma(peer);
  if (Peer* const holder = wants_key && opened.no_key.empty() ? Peer::of(peer) : nullptr) {
    if (const error_code error =
            attempt([&] { opened.issued = holder->target().issue_key(*this); }))
      opened.no_key = error.message().substr(0, kLongestKey);
  }
  return opened;
}

const std::string& Registration::expose(ucx::Contexts& contexts) {
  const Buffer& whole = memory()->buffer;
  if (whole.empty()) throw system_error{Error::bad_argument, "the region is empty"};
  if (whole.kind() == MemoryKind::managed)
    throw system_error{Error::wrong_memory_kind, "managed memory is staged"};
  if (!exposed_) exposed_.emplace(contexts, whole, description().read_only);
  return exposed_->key();
}

void Registration::void_key() {
  while (!key_holders_.empty()) key_holders_.front().void_key();
  exposed_.reset();
}

void Registration::deregister() {
  memory()->close();
  revoke();
  others_.revoke();
}

void Registration::on_revoke() {
  void_key();
  if (Server* const server = Server::if_any(engine())) server->unpublish(*this);
  if (--memory()->workers == 0) memory()->close();
}

Target::Outsiders Registration::evict_some(Clock::duration waited) {
  if (!others_.have_ended()) {
    // Two workers that are ending could otherwise wait for each other.
    if (engine().is_shut_down() && waited >= 4 * engine().settings().cancel_grace)
      throw system_error{Error::worker_closed, "another worker still serves the region"};
    return Outsiders::leaving;
  }
  const auto& mapped = memory()->mapped;
  return role_ == Role::first && mapped != nullptr ? evict_writers(*mapped, waited)
                                                   : Outsiders::gone;
}

// The last writers have a moment to finish, and after that the region's pages are detached from
// them.
Target::Outsiders Registration::evict_writers(MappedMemory& mapped, Clock::duration waited) {
  constexpr Clock::duration time_for_writers = std::chrono::milliseconds{50};
  if (!mapped.has_writers()) return Outsiders::gone;
  const bool is_ending = engine().is_shut_down();
  if ((is_ending || waited >= time_for_writers) && !mapped.may_be_pinned()) {
    mapped.detach_some();
    return Outsiders::leaving;
  }
  if (is_ending) throw system_error{Error::worker_closed, "a peer is still writing to the region"};
  if (waited < engine().settings().peer_timeout) return Outsiders::waited_for;
  throw system_error{timed_out(),
                     "a peer stands still in a write, and the region's pages may be pinned"};
}

}  // namespace halyard::transfer

#include "transfer/server.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "messaging/cancellation.hpp"
#include "messaging/handles.hpp"
#include "transfer/peer.hpp"
#include "transfer/watched.hpp"

namespace halyard::transfer {
namespace {

/// Serves one access, from the arrival of its call until the reply is sent. It owns itself.
class IncomingAccess final : public DeferredTask,
                             private Target::User,
                             private messaging::PayloadMover,
                             public detail::Cached {
 public:
  IncomingAccess(const Server& server, protocol::Envelope& call)
      : server_{server},
        call_{call},
        connection_{messaging::connection_of(call).shared_from_this()} {}

  void run_deferred() override {
    if (!fetch_ && !reply_) start();
    if (!reply_ && fetch_ && fetch_->result) answer({.error = refusal_for(*fetch_->result)});
    if (!reply_ || !reply_->result) return;
    protocol::Receiver::release(call_);
    if (region_ != nullptr) region_->remove(*this);
    delete this;
  }

 private:
  static Error refusal_for(const error_code& error) {
    if (error && error.category() != error_category()) return Error::protocol_violation;
    return static_cast<Error>(error.value());
  }

  void start() {
    const std::optional<Access> access = Access::decode(call_.info.header().as_span());
    if (!access) return answer({.error = Error::protocol_violation});
    if (access->what == Access::What::attach) return attach(*access);
    std::shared_ptr<Target> region = server_.find(*access, *connection_);
    if (region == nullptr) return answer({.error = Error::no_such_region});
    if (access->what == Access::What::open || access->what == Access::What::open_by_name)
      return answer(region->open(*connection_, access->wants_key));
    if (access->what != Access::What::read && region->description().read_only) {
      return answer({.error = Error::read_only});
    }
    if (access->what == Access::What::write || access->what == Access::What::read) {
      return move_blocks(*access, std::move(region));
    }
    answer(apply(access->atomic, *region));
  }

  static Answer apply(Atomic atomic, const Target& region) {
    std::vector<MutableView> pieces;
    Error error = region.locate({std::exchange(atomic.offset, 0), sizeof atomic.operand}, pieces);
    if (error != kNoError) return {.error = error};
    if (pieces.size() != 1) return {.error = Error::bad_argument};
    const MutableView word = pieces.front();
    error = atomic.check(word.size(), word.kind(), reinterpret_cast<std::uintptr_t>(word.data()));
    return {.error = error, .value = error == kNoError ? atomic.apply(word.data()) : 0};
  }

  void attach(const Access& access) {
    Peer* const peer = Peer::of(*connection_);
    answer({.error = peer == nullptr ? Error::no_such_region
                                     : peer->target().attach(access.region, access.name)});
  }

  void move_blocks(const Access& access, std::shared_ptr<Target> region) {
    std::vector<MutableView> pieces;
    pieces.reserve(access.extents.size());
    for (const Extent& extent : access.extents) {
      if (const Error error = region->locate(extent, pieces); error != kNoError)
        return answer({.error = error});
    }
    const Measure all = measure<MutableView>(pieces);
    if (all.error != kNoError) return answer({.error = all.error});
    const bool writes = access.what == Access::What::write;
    if (call_.size != (writes ? all.size : 0)) return answer({.error = Error::protocol_violation});
    (region_ = std::move(region))->add(*this);
    if (!writes) return answer({}, pieces, access.copies_only);
    Fetching& fetch = fetch_.emplace(*connection_, *this, kFetch, MutablePieces{pieces});
    fetch.may_be_cancelled = must_keep_memory_from_link();
    connection_->use().receiver().fetch(call_, fetch);
  }

  // Only closing a link takes memory back from a stopped peer, and a job's link must stay open.
  [[nodiscard]] bool must_keep_memory_from_link() const {
    return region_ != nullptr && region_->description().grant && connection_->is_in_job();
  }

  void answer(const Answer& content, ConstPieces data = {}, bool copies_only = false) {
    header_ = content.encode();
    Sending& reply = reply_.emplace(*connection_, *this, std::move(data));
    reply.header = header_;
    reply.copies_only = copies_only;
    reply.may_be_cancelled = must_keep_memory_from_link();
    reply.forbids_offer = true;  // A deregistration must not wait for a reader that is stopped.
    // A write releases the region now: its reply does not need the memory, and may have to wait for
    // the peer.
    if (fetch_) std::exchange(region_, nullptr)->remove(*this);
    connection_->use().start_reply(call_, reply);
  }

  void hurry() override {
    if (reply_ && !reply_->result) connection_->use().cancel(*reply_, aborted());
  }

  void watch_for_stall() override {
    using messaging::Rest;
    // Who revokes a grant has no use for the rest of a write.
    const bool is_wanted = !fetch_ || !region_->description().grant;
    end_or_watch(Error::no_such_region, is_wanted ? Rest::runs_on : Rest::is_dropped,
                 Rest::is_dropped);
  }

  messaging::Connection* try_cancel(const error_code& reason, messaging::Rest rest) override {
    if (rest == messaging::Rest::runs_on) return connection_.get();
    if (region_ == nullptr || !region_->is_awaited()) return nullptr;
    if (fetch_ && !fetch_->result) return messaging::cancel_receive(*fetch_, reason, rest);
    return reply_ && !reply_->result
               ? messaging::cancel_send(*connection_, *reply_, aborted(), rest)
               : nullptr;
  }

  [[nodiscard]] Direction direction() const override {
    return fetch_ ? Direction::receiving : Direction::sending;
  }

  const Server& server_;
  protocol::Envelope& call_;
  std::shared_ptr<messaging::Connection> connection_;
  /// Set while the access uses the region's memory.
  std::shared_ptr<Target> region_;
  std::optional<Fetching> fetch_;
  std::vector<std::byte> header_;
  std::optional<Sending> reply_;
};

}  // namespace

Server& Server::of(messaging::Engine& engine) {
  if (engine.is_shut_down()) throw system_error{Error::worker_closed};
  protocol::InternalCallServer*& known = engine.matcher().internal_server();
  if (known == nullptr) {
    const auto server = std::make_shared<Server>(engine);
    engine.resources().adopt(server);
    known = server.get();
  }
  return static_cast<Server&>(*known);
}

Server* Server::if_any(messaging::Engine& engine) {
  return static_cast<Server*>(engine.matcher().internal_server());
}

void Server::add(const std::shared_ptr<Target>& target) {
  by_id_.emplace(target->description().id, target);
}

void Server::remove(const Target& target) {
  if (find(target.description().id).get() == &target) by_id_.erase(target.description().id);
}

void Server::require_free(const std::string& name, const Registration& region) const {
  const auto found = by_name_.find(name);
  if (found != by_name_.end() && found->second->memory() != region.memory())
    throw system_error{Error::name_taken, concat("publish '", name, "'")};
}

void Server::publish(const std::shared_ptr<Registration>& region, const std::string& name,
                     Registration::Audience audience) {
  require_free(name, *region);
  by_name_.emplace(name, region);
  if (audience) region->void_key();  // Its holders are checked when they ask for it again.
  region->names()[name] = std::move(audience);
}

void Server::unpublish(Registration& region) {
  for (const auto& [name, audience] : region.names()) {
    const auto found = by_name_.find(name);
    if (found != by_name_.end() && found->second.get() == &region) by_name_.erase(found);
  }
}

std::shared_ptr<Target> Server::find(std::uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

std::shared_ptr<Target> Server::find(const Access& access,
                                     const messaging::Connection& peer) const {
  std::shared_ptr<Target> target;
  if (access.what != Access::What::open_by_name) {
    target = find(access.region);
  } else if (const auto named = by_name_.find(access.name); named != by_name_.end()) {
    target = named->second;
  }
  // Another worker may have closed the region, and this one not have been told yet.
  if (target == nullptr || target->memory()->is_closed) return nullptr;
  return target->admits(peer, access.name) ? target : nullptr;
}

void Server::on_internal_call(protocol::Envelope& envelope) {
  engine_.loop().defer(*new IncomingAccess{*this, envelope});
}

void Server::shut_down() {
  while (!by_id_.empty()) by_id_.begin()->second->revoke();
  engine_.matcher().internal_server() = nullptr;
}

}  // namespace halyard::transfer

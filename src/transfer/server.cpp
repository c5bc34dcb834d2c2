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
                             private Registration::User,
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
    std::shared_ptr<Registration> region = server_.find(*access, connection_->peer_identity());
    if (region == nullptr) return answer({.error = Error::no_such_region});
    if (access->what == Access::What::open || access->what == Access::What::open_by_name)
      return open(*region, access->wants_key);
    if (access->what != Access::What::read && region->description().read_only) {
      return answer({.error = Error::read_only});
    }
    if (access->what == Access::What::write || access->what == Access::What::read) {
      return move_blocks(*access, std::move(region));
    }
    const MutableView memory = region->memory();
    const Error error = access->atomic.check(memory.size(), memory.kind(),
                                             reinterpret_cast<std::uintptr_t>(memory.data()));
    answer({.error = error, .value = error == kNoError ? access->atomic.apply(memory.data()) : 0});
  }

  void open(Registration& region, bool wants_key) {
    Answer opened{.region = region.description()};
    if (wants_key) opened.no_key = obstacle_to_rdma(*connection_);
    Peer* const peer = wants_key && opened.no_key.empty() ? Peer::of(*connection_) : nullptr;
    if (peer != nullptr) {
      if (const error_code error =
              attempt([&] { opened.issued = peer->target().issue_key(region); }))
        opened.no_key = error.message().substr(0, kLongestKey);
    }
    answer(opened);
  }

  void attach(const Access& access) {
    Peer* const peer = Peer::of(*connection_);
    answer({.error = peer == nullptr ? Error::no_such_region
                                     : peer->target().attach(access.region, access.name)});
  }

  void move_blocks(const Access& access, std::shared_ptr<Registration> region) {
    std::vector<MutableView> pieces;
    pieces.reserve(access.extents.size());
    for (const Extent& extent : access.extents) {
      if (!extent.lies_within(region->memory().size()))
        return answer({.error = Error::out_of_bounds});
      pieces.push_back(region->memory().subview(extent.offset, extent.size));
    }
    const Measure all = measure<MutableView>(pieces);
    if (all.error != kNoError) return answer({.error = all.error});
    const bool writes = access.what == Access::What::write;
    if (call_.size != (writes ? all.size : 0)) return answer({.error = Error::protocol_violation});
    (region_ = std::move(region))->add(*this);
    if (!writes) return answer({}, pieces, access.copies_only);
    connection_->use().receiver().fetch(
        call_, fetch_.emplace(*connection_, *this, kFetch, MutablePieces{pieces}));
  }

  void answer(const Answer& content, ConstPieces data = {}, bool copies_only = false) {
    header_ = content.encode();
    Sending& reply = reply_.emplace(*connection_, *this, std::move(data));
    reply.header = header_;
    reply.copies_only = copies_only;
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
    end_or_watch(Error::no_such_region, messaging::Rest::runs_on, messaging::Rest::is_dropped);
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
  std::shared_ptr<Registration> region_;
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

void Server::add(const std::shared_ptr<Registration>& region) {
  by_id_.emplace(region->description().id, region);
}

void Server::publish(const std::shared_ptr<Registration>& region, const std::string& name,
                     Registration::Audience audience) {
  if (by_name_.emplace(name, region).first->second != region)
    throw system_error{Error::name_taken, concat("publish '", name, "'")};
  if (audience) region->void_key();  // Its holders are checked when they ask for it again.
  region->names()[name] = std::move(audience);
}

void Server::remove(messaging::Engine& engine, Registration& region) {
  if (!region.is_revoked())
    static_cast<Server&>(*engine.matcher().internal_server()).remove(region);
}

void Server::remove(Registration& region) {
  region.revoke();
  for (const auto& [name, audience] : region.names()) by_name_.erase(name);
  by_id_.extract(region.description().id);
}

std::shared_ptr<Registration> Server::find(const Access& access,
                                           const std::string& identity) const {
  const auto look_up = [](const auto& regions, const auto& key) {
    const auto found = regions.find(key);
    return found == regions.end() ? nullptr : found->second;
  };
  auto region = access.what == Access::What::open_by_name ? look_up(by_name_, access.name)
                                                          : look_up(by_id_, access.region);
  return region != nullptr && region->is_visible_to(identity, access.name) ? region : nullptr;
}

void Server::on_internal_call(protocol::Envelope& envelope) {
  engine_.loop().defer(*new IncomingAccess{*this, envelope});
}

void Server::shut_down() {
  while (!by_id_.empty()) remove(*by_id_.begin()->second);
  engine_.matcher().internal_server() = nullptr;
}

}  // namespace halyard::transfer

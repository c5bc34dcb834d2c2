#include "transfer/server.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/handles.hpp"
#include "messaging/pending.hpp"
#include "transfer/watched.hpp"

namespace halyard::transfer {
namespace {

/// One access, from its arrival to its answer. It owns itself.
class Serving final : public messaging::Service, private Registration::User, public detail::Cached {
 public:
  Serving(const Server& server, protocol::Envelope& request)
      : server_{server},
        request_{request},
        connection_{messaging::connection_of(request).shared_from_this()} {}

  void serve() override {
    if (!fetch_ && !reply_) start();
    if (!reply_ && fetch_ && fetch_->outcome) answer({.error = refusal_for(*fetch_->outcome)});
    if (!reply_ || !reply_->outcome) return;
    protocol::Receiver::release(request_);
    if (region_ != nullptr) region_->remove(*this);
    delete this;
  }

 private:
  static Error refusal_for(const error_code& error) {
    if (error && error.category() != error_category()) return Error::protocol_violation;
    return static_cast<Error>(error.value());
  }

  void start() {
    const std::optional<Access> access = Access::decode(request_.info.header().as_span());
    if (!access) return answer({.error = Error::protocol_violation});
    std::shared_ptr<Registration> region = server_.find(*access);
    if (region == nullptr) return answer({.error = Error::no_such_region});
    if (access->what == Access::What::open || access->what == Access::What::open_by_name) {
      return answer({.region = region->description()});
    }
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
    if (request_.size != (writes ? all.size : 0))
      return answer({.error = Error::protocol_violation});
    (region_ = std::move(region))->add(*this);
    if (!writes) return answer({}, pieces, access.copies_only);
    connection_->use().receiver().fetch(
        request_, fetch_.emplace(*connection_, *this, kFetch, MutablePieces{pieces}));
  }

  void answer(const Answer& content, ConstPieces data = {}, bool copies_only = false) {
    header_ = content.encode();
    Sending& reply = reply_.emplace(*connection_, *this, std::move(data));
    reply.header = header_;
    reply.copies_only = copies_only;
    // A write's answer needs nothing more of the region, and may have to wait for its peer.
    if (fetch_) std::exchange(region_, nullptr)->remove(*this);
    connection_->use().start_reply(request_, reply);
  }

  void hurry() override {
    if (reply_ && !reply_->outcome) connection_->use().cancel(*reply_, aborted());
  }

  void end_if_stalled() override {
    const Counters counters = connection_->channel().counters();
    const std::uint64_t moved = fetch_ ? counters.bytes_received : counters.bytes_sent;
    if (std::exchange(bytes_at_last_look_, moved) != moved) return;
    constexpr auto rest = messaging::Rest::is_dropped;
    messaging::Connection* stuck = nullptr;
    if (fetch_ && !fetch_->outcome) {
      stuck = messaging::cancel_receive(*fetch_, Error::no_such_region, rest);
    } else if (reply_ && !reply_->outcome) {
      stuck = messaging::cancel_send(*connection_, *reply_, aborted(), rest);
    }
    if (stuck != nullptr) stuck->end_stall();
  }

  const Server& server_;
  protocol::Envelope& request_;
  std::shared_ptr<messaging::Connection> connection_;
  /// While its memory is in use.
  std::shared_ptr<Registration> region_;
  std::optional<Fetching> fetch_;
  std::vector<std::byte> header_;
  std::optional<Sending> reply_;
  std::uint64_t bytes_at_last_look_ = UINT64_MAX;
};

}  // namespace

Server& Server::of(messaging::Engine& engine) {
  if (engine.is_shut_down()) throw system_error{Error::worker_closed};
  protocol::AccessServer*& known = engine.matcher().access_server();
  if (known == nullptr) {
    const auto server = std::make_shared<Server>(engine);
    engine.adopt(server);
    known = server.get();
  }
  return static_cast<Server&>(*known);
}

void Server::add(const std::shared_ptr<Registration>& region) {
  by_id_.emplace(region->description().id, region);
}

void Server::publish(const std::shared_ptr<Registration>& region, const std::string& name) {
  const auto [entry, is_new] = by_name_.emplace(name, region);
  if (entry->second != region)
    throw system_error{Error::name_taken, concat("publish '", name, "'")};
  if (is_new) region->names().push_back(name);
}

void Server::remove(messaging::Engine& engine, Registration& region) {
  if (!region.is_revoked()) static_cast<Server&>(*engine.matcher().access_server()).remove(region);
}

void Server::remove(Registration& region) {
  region.revoke();
  for (const std::string& name : region.names()) by_name_.erase(name);
  by_id_.extract(region.description().id);
}

std::shared_ptr<Registration> Server::find(const Access& access) const {
  const auto look_up = [](const auto& regions, const auto& key) {
    const auto found = regions.find(key);
    return found == regions.end() ? nullptr : found->second;
  };
  return access.what == Access::What::open_by_name ? look_up(by_name_, access.name)
                                                   : look_up(by_id_, access.region);
}

void Server::on_access(protocol::Envelope& envelope) {
  engine_.loop().request(*new Serving{*this, envelope});
}

void Server::shut_down() {
  while (!by_id_.empty()) remove(*by_id_.begin()->second);
  engine_.matcher().access_server() = nullptr;
}

}  // namespace halyard::transfer

#include "bootstrap/store.hpp"

#include <sys/epoll.h>

#include <list>
#include <set>

#include "bootstrap/fields.hpp"
#include "bootstrap/tree.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/key.hpp"
#include "core/log.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "core/wire_version.hpp"
#include "net/locality.hpp"
#include "net/same_user.hpp"

namespace halyard::bootstrap {
namespace {

// Every version starts its values so, and can therefore refuse any other by name.
std::string version_mark() { return '+' + record_of(std::uint32_t{kWireVersion}); }

void publish_marked(Store& store, const std::string& own, Deadline deadline) {
  store.publish(version_mark() + own, deadline);
}

std::string fetch_marked(Store& store, int rank, Deadline deadline) {
  const std::string value = store.fetch(rank, deadline);
  if (!value.starts_with(version_mark()))
    throw system_error{Error::version_mismatch, concat("rank ", rank, " is another Halyard")};
  return value.substr(version_mark().size());
}

/// Each rank reads the posts of all others.
class StoreExchange final : public Exchange {
 public:
  explicit StoreExchange(Store& store) : Exchange{store.rank(), store.size()}, store_{store} {}

  Posts round(Posts own, Deadline deadline) override {
    publish_marked(store_, encode_posts(own), deadline);
    for (int other = 0; other < size(); ++other) {
      if (other == rank()) continue;
      Posts theirs = decode_posts(fetch_marked(store_, other, deadline));
      std::erase_if(theirs, [&](const auto& topic) { return !own.contains(topic.first); });
      merge_posts(own, std::move(theirs));
    }
    return own;
  }

 private:
  Store& store_;
};

/// Connects the ranks in a binomial tree, in which most branches stay on a host if its ranks are
/// consecutive. It takes three rounds of the store: who shares a host, where the parents listen,
/// and which children have called. A rank that fails goes on to the end, so that all hear why.
class TreeBuilder {
 public:
  TreeBuilder(Store& store, const Network& network, Deadline deadline)
      : store_{store}, network_{network}, deadline_{deadline}, rank_{store.rank()} {
    for (std::int64_t step = 1; (rank_ & step) == 0 && rank_ + step < store.size(); step *= 2)
      children_.insert(static_cast<int>(rank_ + step));
  }

  std::unique_ptr<Exchange> build() {
    publish_marked(store_, locality_, deadline_);
    const std::string parents_locality = rank_ == 0 ? "" : fetch(parent_rank());
    std::vector<std::string> childrens_localities;
    childrens_localities.reserve(children_.size());
    for (const int child : children_) childrens_localities.push_back(fetch(child));

    noting_failure([&] { listen(childrens_localities); });
    publish_marked(store_, record_of(secret_, failure_, name_, port_, hosts_), deadline_);
    if (rank_ != 0) call_parent(parents_locality);

    publish_marked(store_, record_of(parent_ ? 1U : 0U, failure_), deadline_);
    std::erase_if(children_, [&](int child) { return !has_called(child); });

    noting_failure([&] { await_welcome(); });
    noting_failure([&] { accept_children(); });
    auto tree =
        std::make_unique<Tree>(rank_, store_.size(), std::move(parent_), std::move(branches_));
    if (failure_.empty()) return tree;
    tree->tell_failure(failure_);
    throw system_error{has_timed_out_ ? timed_out() : Error::launcher_failure, failure_};
  }

 private:
  [[nodiscard]] int parent_rank() const { return rank_ & (rank_ - 1); }
  std::string fetch(int rank) { return fetch_marked(store_, rank, deadline_); }

  static SocketAddress local_address(std::uint64_t name) {
    return SocketAddress::local(concat("halyard/tree/", name));
  }

  [[nodiscard]] bool is_local(const std::string& theirs) const {
    return locality_obstacle(locality_, theirs).empty() && user_id_is_proof();
  }

  // Derived only when it is needed, so that a job on one host does not have to start OpenSSL.
  [[nodiscard]] Psk psk() const { return Psk::derive(secret_, "tree"); }

  void note_failure(const std::string& reason) {
    if (failure_.empty()) failure_ = reason;
  }

  template <class Action>
  void noting_failure(Action action) {
    const error_code error = attempt(action);
    if (error) note_failure(concat("rank ", rank_, " cannot join: ", error.message()));
    has_timed_out_ = has_timed_out_ || error == timed_out();
  }

  void listen(const std::vector<std::string>& childrens_localities) {
    bool needs_tcp = false;
    bool is_on_loopback = true;
    for (const std::string& theirs : childrens_localities) {
      if (!is_local(theirs)) {
        needs_tcp = true;
        is_on_loopback = is_on_loopback && share_loopback(locality_, theirs);
      } else if (!local_listener_.is_open()) {
        local_listener_ = Socket::listening_at(local_address(name_));
      }
    }
    if (!needs_tcp) return;
    listener_ = listen_at(is_on_loopback ? "127.0.0.1:0" : "*:0");
    port_ = listener_.local_address().port();
    if (!is_on_loopback) hosts_ = offered_addresses(network_.interfaces);
  }

  void call_parent(const std::string& its_locality) {
    const std::string card = fetch(parent_rank());
    FieldReader in{card};
    secret_ = in.text();
    if (parent_rank() != 0) secret_ = FieldReader{fetch(0)}.text();
    if (const std::string failure = in.text(); !failure.empty()) return note_failure(failure);
    const auto name = in.number<std::uint64_t>();
    const auto port = in.number<std::uint16_t>();
    const std::string hosts = in.text();
    noting_failure([&] {
      Branch parent{is_local(its_locality)
                        ? SecureSocket::local_client(Socket::connecting_to(local_address(name)))
                        : dial(its_locality, hosts, port),
                    concat("rank ", parent_rank())};
      parent.try_send({Word::Kind::hello, record_of(rank_, parent_rank())});
      parent_ = std::move(parent);
    });
  }

  [[nodiscard]] SecureSocket dial(const std::string& its_locality, const std::string& hosts,
                                  std::uint16_t port) const {
    const auto addresses = share_loopback(locality_, its_locality)
                               ? loopback_at(port)
                               : OwnAddresses{}.addresses_to_dial(hosts, port);
    error_code error;
    Socket socket = connect_to_any(
        addresses, std::min<Deadline>(deadline_, Clock::now() + network_.connect_timeout), error);
    if (socket.is_open()) return SecureSocket::client(std::move(socket), psk());
    give_up(concat("connecting to rank ", parent_rank(), " at ", hosts, ": ", error.message(),
                   "; is a firewall in the way?"));
  }

  bool has_called(int child) {
    const std::string status = fetch(child);
    FieldReader in{status};
    const bool result = in.number<std::uint32_t>() != 0;
    note_failure(in.text());
    return result;
  }

  void await_welcome() {
    if (parent_ && parent_->receive(deadline_).kind != Word::Kind::welcome) refuse_damage();
  }

  void accept_children() {
    if (children_.empty()) return;
    Poller poller;
    const auto accept_at = [&](Socket& listener) {
      return HelloAcceptor{
          poller,
          std::move(listener),
          [this](std::string_view id) { return psk().id == id ? psk() : std::optional<Psk>{}; },
          kMostUnnamedCallers,
          [this](HelloAcceptor::Caller& caller) { return read_hello(caller); },
          [](const error_code& error, Clock::duration) { throw system_error{error, "accept"}; }};
    };
    const HelloAcceptor local_acceptor = accept_at(local_listener_);
    const HelloAcceptor acceptor = accept_at(listener_);
    // These children have connected already, so one that stays silent has been lost.
    Deadline end = std::min<Deadline>(deadline_, Clock::now() + (3 * network_.connect_timeout));
    CallbackTimer limit{[] {}};
    poller.start_timer(limit, end - Clock::now());
    std::list<Watch> hang_ups;
    const auto watch = [&](auto branch) {
      const auto place = std::ssize(hang_ups);
      const auto on_hang_up = [&, branch, place] {
        std::next(hang_ups.begin(), place)->stop();
        hear_last_words(branch());
        // The join has failed. The other children get a moment to connect and hear why.
        end = std::min<Deadline>(end, Clock::now() + (network_.connect_timeout / 5));
        poller.start_timer(limit, end - Clock::now());
      };
      hang_ups.emplace_back(poller, on_hang_up).start(branch().socket().number(), EPOLLRDHUP);
    };
    if (parent_) watch([this]() -> Branch& { return *parent_; });
    std::size_t watched = 0;
    poller.run_until([&] {
      for (; watched < branches_.size(); ++watched)
        watch([this, watched]() -> Branch& { return branches_[watched]; });
      return children_.empty() || !limit.timer_runs();
    });
    if (children_.empty()) return;
    const int child = *children_.begin();
    if (end == deadline_)
      throw system_error{timed_out(), concat("waiting for a call from rank ", child)};
    give_up(concat("rank ", child, " has gone or stopped in the middle of its call"));
  }

  // Notes why a neighbour has hung up. Its last word gives the reason, unless it was killed.
  void hear_last_words(Branch& branch) {
    noting_failure([&] {
      while (const std::optional<Word> word = branch.try_receive()) {
        if (word->kind == Word::Kind::failure) return note_failure(word->body);
      }
    });
  }

  // True once the caller has been taken as a child, or dropped.
  bool read_hello(HelloAcceptor::Caller& caller) try {
    const auto word = read_word(caller.socket, caller.received, caller.address.to_string());
    if (!word) return false;
    FieldReader in{word->body};
    const int child = in.integer();
    if (word->kind != Word::Kind::hello || in.integer() != rank_ || children_.erase(child) == 0)
      give_up("it is not a rank that this one waits for");
    branches_.emplace_back(std::move(caller.socket), concat("rank ", child))
        .try_send({Word::Kind::welcome});
    return true;
  } catch (const system_error& error) {
    log(LogLevel::warn, "dropped a caller while joining: ", error.what());
    return true;
  }

  Store& store_;
  const Network& network_;
  Deadline deadline_;
  int rank_;
  /// Those that are not connected yet.
  std::set<int> children_;
  std::string locality_ = locality();
  /// Rank 0 makes it, and the others read it from the store.
  std::string secret_ = rank_ == 0 ? random_secret() : "";
  std::string failure_;
  bool has_timed_out_ = false;

  std::uint64_t name_ = random_token();
  std::uint16_t port_ = 0;
  std::string hosts_;
  Socket local_listener_;
  Socket listener_;

  std::optional<Branch> parent_;
  std::vector<Branch> branches_;
};

}  // namespace

std::unique_ptr<Exchange> meet_through(Store& store, const Network& network, Deadline deadline) {
  if (store.size() <= kMostRanksWithoutTree) return std::make_unique<StoreExchange>(store);
  return TreeBuilder{store, network, deadline}.build();
}

}  // namespace halyard::bootstrap

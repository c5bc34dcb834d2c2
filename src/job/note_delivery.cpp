#include "job/note_delivery.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <set>
#include <utility>

#include "job/rank_dialer.hpp"
#include "net/tcp.hpp"

namespace halyard::job {
namespace {

// Positions in a node's list of addresses.
using Positions = std::set<std::size_t>;

class Delivery {
 public:
  /// It first leaves out the `silent` addresses, and adds to them those that it finds so.
  Delivery(Poller& poller, Clock::duration patience, NoteParcel parcel, Positions& silent)
      : poller_{poller}, patience_{patience}, parcel_{std::move(parcel)}, silent_{silent} {
    dial({});
  }

  [[nodiscard]] bool is_over() const { return is_over_; }
  [[nodiscard]] int node() const { return parcel_.node; }
  /// Why the rank, which may be present, has not got the note.
  [[nodiscard]] const error_code& failure() const { return failure_; }

 private:
  static constexpr std::chrono::milliseconds kPause{10};
  static constexpr std::chrono::milliseconds kLookInterval{1};
  /// The kernel repeats a lost first packet after a second.
  static constexpr std::chrono::milliseconds kTimeForTwoTries{1200};

  void dial(Clock::duration pause) {
    Contact contact{{}, parcel_.contact.ports};
    for (std::size_t i = 0; const SocketAddress& address : parcel_.contact.addresses) {
      if (!silent_.contains(i++) || tries_all_) contact.addresses.push_back(address);
    }
    tries_all_ = contact.addresses.size() == parcel_.contact.addresses.size();
    dialer_ = std::make_unique<RankDialer>(
        poller_, patience_, std::move(contact), pause,
        [this](const error_code& error, Socket socket, const SocketAddress& address) {
          error ? on_failure(error) : write(std::move(socket), address);
        });
    dialer_->set_patience_after_refusal(std::min<Clock::duration>(patience_, kTimeForTwoTries));
  }

  void on_failure(const error_code& error) {
    if (is_refusal(error)) {
      for (const SocketAddress& address : dialer_->silent_addresses())
        silent_.insert(position_of(address));
      is_over_ = true;
      return;
    }
    // The job's own connections are about to close.
    if (!std::exchange(tries_all_, true) ||
        (lacks_descriptors(error) && Clock::now() < started_ + patience_))
      return dial(kPause);
    failure_ = error;
    is_over_ = true;
  }

  [[nodiscard]] std::size_t position_of(const SocketAddress& address) const {
    const auto& all = parcel_.contact.addresses;
    return std::ranges::find(all, address.to_string(), &SocketAddress::to_string) - all.begin();
  }

  void write(Socket socket, const SocketAddress& address) {
    const std::size_t answering = position_of(address);
    for (std::size_t earlier = 0; earlier < answering; ++earlier) silent_.insert(earlier);
    silent_.erase(answering);
    socket_ = std::move(socket);
    tcp::keep_alive(socket_, patience_);
    if (socket_.write(ConstView{parcel_.bytes}.as_span())) return dial(kPause);
    look();
  }

  // The kernel has no event for an acknowledgement.
  void look() {
    if (socket_.connect_result()) return dial(kPause);
    is_over_ = tcp::unacknowledged_bytes(socket_) == 0;
    if (!is_over_) poller_.start_timer(next_look_, kLookInterval);
  }

  Poller& poller_;
  Clock::duration patience_;
  NoteParcel parcel_;
  Positions& silent_;
  Clock::time_point started_ = Clock::now();
  bool tries_all_ = false;
  std::unique_ptr<RankDialer> dialer_;
  Socket socket_;
  CallbackTimer next_look_{[this] { look(); }};
  bool is_over_ = false;
  error_code failure_;
};

}  // namespace

// A silent node may have been shut down after its own ranks left, so the others still get their
// notes. But if nothing answers any more, this host's own network has gone.
void deliver_notes(std::vector<NoteParcel> parcels, Clock::duration patience) {
  constexpr std::size_t most_at_once = 32;
  constexpr std::size_t most_failures_in_a_row = 2 * most_at_once;
  Poller poller;
  std::map<int, Positions> silent_positions;
  std::set<int> silent_nodes;
  std::size_t failures_in_a_row = 0;
  error_code failure;
  std::list<Delivery> under_way;
  for (auto next = parcels.begin(); failures_in_a_row < most_failures_in_a_row;) {
    for (; next != parcels.end() && under_way.size() < most_at_once; ++next) {
      Positions& silent = silent_positions[next->node];
      if (!silent_nodes.contains(next->node))
        under_way.emplace_back(poller, patience, std::move(*next), silent);
    }
    if (under_way.empty()) break;
    poller.run_until([&] { return std::ranges::any_of(under_way, &Delivery::is_over); });
    const auto over = std::ranges::find_if(under_way, &Delivery::is_over);
    if (over->failure()) {
      failure = over->failure();
      failures_in_a_row += silent_nodes.insert(over->node()).second ? 1 : 0;
    } else {
      failures_in_a_row = 0;
    }
    under_way.erase(over);
  }
  if (failure) throw system_error{failure};
}

}  // namespace halyard::job

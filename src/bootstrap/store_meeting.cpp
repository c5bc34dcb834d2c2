#include "bootstrap/store_meeting.hpp"

#include <thread>

#include "bootstrap/launcher.hpp"
#include "bootstrap/meeting.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "net/acceptor.hpp"

namespace halyard::bootstrap {
namespace {

/// The one key of a store at which a job's rank 0 says where it listens.
class Signpost {
 public:
  Signpost(const JoinOptions& options, Deadline deadline, std::stop_token stop)
      : store_{*options.store},
        key_{"halyard/" + to_hex(options.name)},
        deadline_{deadline},
        stop_{std::move(stop)} {}

  void put_up(const Venue& venue) {
    call([&] { store_.set(key_, venue.text()); });
  }

  /// Keeps the ranks of a later join from calling at a port that has closed.
  void take_down() {
    call([&] { store_.set(key_, std::string{kClosed}); });
  }

  /// Waits until it is up.
  Venue read() {
    using std::chrono::milliseconds;
    constexpr milliseconds longest_wait{1000};
    for (milliseconds pause{1};; pause = std::min(2 * pause, longest_wait / 4)) {
      const Deadline now = Clock::now();
      if (now >= deadline_)
        throw system_error{timed_out(), "waiting for rank 0's address in the store"};
      const auto limit = std::min(std::chrono::ceil<milliseconds>(deadline_ - now), longest_wait);
      std::optional<std::string> value;
      call([&] { value = store_.get(key_, limit); });
      if (value && *value != kClosed) {
        if (std::optional<Venue> venue = Venue::parse(*value)) return std::move(*venue);
        give_up(concat("the store's value at '", key_, "' is not Halyard's"));
      }
      std::this_thread::sleep_until(std::min(deadline_, now + pause));
    }
  }

 private:
  static constexpr std::string_view kClosed = "closed";

  void call(const std::function<void()>& action) const {
    throw_if_stopped(stop_);
    try {
      action();
    } catch (const std::exception& error) {
      give_up(concat("the store has failed: ", error.what()));
    } catch (...) {
      if (std::current_exception() == nullptr) throw;  // The thread is being ended, as by Python.
      give_up("the store has failed");
    }
  }

  KeyValueStore& store_;
  std::string key_;
  Deadline deadline_;
  std::stop_token stop_;
};

struct Moved : std::exception {};

}  // namespace

void meet_by_store(const JoinOptions& options, const Network& network, Deadline deadline,
                   const std::stop_token& stop, const std::function<void(Exchange&)>& use) {
  Signpost signpost{options, deadline, stop};
  if (options.rank == 0) {
    const auto listener = std::make_shared<Socket>(listen_at("*:0"));
    const Venue venue = venue_at(*listener, network.interfaces);
    Meeting meeting = Meeting::at(venue, options.rank, options.size, options.key);
    meeting.listener = listener;
    meeting.stop = stop;
    signpost.put_up(venue);
    bool is_up = true;
    try {
      return with_exchange(meeting, network, deadline, [&](Exchange& exchange) {
        is_up = false;
        signpost.take_down();
        use(exchange);
      });
    } catch (const system_error&) {
      if (is_up) std::ignore = attempt([&] { signpost.take_down(); });
      throw;
    }
  }
  // The value may be left over from a rank 0 that was killed or cancelled.
  for (;;) {
    const Venue venue = signpost.read();
    Meeting meeting = Meeting::at(venue, options.rank, options.size, options.key);
    meeting.stop = stop;
    meeting.before_calling_again = [&] {
      if (signpost.read().secret != venue.secret) throw Moved{};
    };
    try {
      return with_exchange(meeting, network, deadline, use);
    } catch (const Moved&) {
      continue;
    }
  }
}

}  // namespace halyard::bootstrap

// One long-lived process exchanges random traffic with short-lived ones, which it kills, stops,
// aborts and closes. Two more are left alone, and must never notice. In turns with that, other
// processes run jobs; see jobs.hpp.

#include <algorithm>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <map>
#include <stdexcept>

#include "core/text.hpp"
#include "soak/jobs.hpp"
#include "soak/session.hpp"

namespace soak {
namespace {

using namespace test;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr std::size_t kAllowedGrowthKib = 16 << 10;
constexpr std::size_t kClientsPerUcxWorker = 1024;

// Only for a peer that is stopped on purpose is the grace short enough to run out.
halyard::Settings settings_of(Fabric fabric, bool patient) {
  halyard::Settings settings = settings_for(fabric);
  settings.cancel_grace = patient ? kHangsAfter : kGrace;
  return settings;
}

// Arguments: the fabric, a seed, and an address, or none if it is to listen.
void peer_main(const Line& hub, const Arguments& arguments) {
  Side side{settings_of(static_cast<Fabric>(std::stoi(arguments[0])), true)};
  if (arguments[2].empty()) {
    auto listener = side.worker.listen("127.0.0.1:0");
    hub.tell(listener.address());
    side.peer = listener.accept();
  } else {
    side.peer = side.worker.connect(arguments[2], {.timeout = kHangsAfter});
  }
  Totals totals;
  const auto session = std::make_shared<Session>(side.peer, std::stoull(arguments[1]), totals);
  session->start();
  side.run();
  const error_code error = session->error();
  if (error != Error::peer_lost && error != Error::peer_closed && error != asio::error::eof) {
    throw halyard::system_error{error, side.peer.describe()};
  }
}

struct Peer {
  Fabric fabric;
  std::unique_ptr<Process> process;
  std::shared_ptr<Session> session;
};

void expect_error(const Peer& peer, const error_code& expected) {
  if (peer.session->error() == expected) return;
  throw std::runtime_error{peer.session->peer().describe() + ": '" +
                           peer.session->error().message() + "' instead of '" + expected.message() +
                           "'"};
}

class Hub {
 public:
  explicit Hub(std::uint64_t seed) : random_{seed} {
    for (const Fabric fabric : each_link()) bystanders_.push_back(start_peer(fabric, true, false));
    // Whatever is made on first use and then kept must not pass for growth later.
    for (const Fabric fabric : fabrics_) {
      for (const int kind : {0, 1, 2, 3}) {
        Peer peer = start_peer(fabric, kind % 2 == 0, kind < 2);
        close(peer);
      }
    }
  }

  void play_round() {
    const Fabric fabric = fabrics_[random_() % fabrics_.size()];
    const auto fate = random_() % 20;
    const bool stops = fate >= 17;
    Peer victim = start_peer(fabric, !stops, random_() % 2 == 0);
    run_for(random_time(60ms));
    if (stops) {
      stop_for_a_while(victim);
    } else if (fate == 16) {
      close(victim);
    } else if (fate == 15) {
      victim.session->peer().abort();
      await_exit(victim);
    } else {
      kill(victim);
    }
    ++rounds_;
    check_bystanders();
    if (tcp_clients_ > kClientsPerUcxWorker) renew_tcp_bystander();
  }

  /// The least of several looks, because the bystanders' traffic comes and goes.
  Footprint footprint() {
    Footprint least = footprint_without_arenas();
    for (int i = 0; i < 10; ++i) {
      run_for(20ms);
      least = least.least(footprint_without_arenas());
    }
    return least;
  }

  void report(std::ostream& out) {
    out << rounds_ << " peers, " << stops_ << " stopped, " << cut_off_ << " of those cut off; "
        << totals_.messages << " messages and " << totals_.bytes / 1'000'000 << " MB checked; "
        << totals_.cancellations << " operations cancelled\n";
    for (auto& [transport, times] : times_to_error_) {
      std::ranges::sort(times);
      out << "From kill to error over " << to_string(transport) << ", " << times.size()
          << " kills: median " << std::fixed << std::setprecision(1) << times[times.size() / 2]
          << " ms, 99th percentile " << times[times.size() * 99 / 100] << " ms, longest "
          << times.back() << " ms\n";
    }
  }

 private:
  Clock::duration random_time(Clock::duration most) { return most * (random_() % 1000) / 1000; }

  void run_for(Clock::duration time) {
    io_.restart();
    io_.run_for(time);
  }

  template <class Condition>
  void run_until(const std::string& what, Condition holds) {
    for (const auto limit = Clock::now() + kHangsAfter; !holds(); run_for(1ms)) {
      if (Clock::now() > limit) throw std::runtime_error{"hung waiting for " + what};
    }
  }

  struct Station {
    halyard::Worker worker;
    halyard::Listener listener = worker.listen("127.0.0.1:0");
  };

  // Buffers that a killed peer was writing to are not used again, so an arena is replaced in time.
  // It goes with its last buffer, and each bystander keeps one buffer for as long as it lives.
  [[nodiscard]] Footprint footprint_without_arenas() const {
    Footprint now = Footprint::now();
    std::size_t arenas = 0;
    for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
      std::error_code closed;
      if (read_symlink(entry.path(), closed).string().starts_with("/memfd:halyard")) ++arenas;
    }
    EXPECT(arenas <= bystanders_.size() + 1);
    now.descriptors -= arenas;
    return now;
  }

  // The victim's settings decide between shared memory and TCP, so both share a worker here.
  Station& station_for(Fabric fabric, bool patient) {
    const Fabric kind = fabric == Fabric::tcp ? Fabric::shared_memory : fabric;
    auto& station = stations_[{kind, patient}];
    if (station == nullptr) {
      station = std::make_unique<Station>(
          halyard::Worker{halyard::Runtime{settings_of(kind, patient)}, io_.get_executor()});
    }
    return *station;
  }

  Peer start_peer(Fabric fabric, bool patient, bool it_listens) {
    Station& station = station_for(fabric, patient);
    if (fabric == Fabric::tcp_by_ucx && patient && !it_listens) ++tcp_clients_;
    Peer peer{fabric,
              std::make_unique<Process>(
                  peer_main,
                  Arguments{std::to_string(static_cast<int>(fabric)), std::to_string(random_()),
                            it_listens ? "" : station.listener.address()}),
              nullptr};
    const auto on_connected = [&](const error_code& error, halyard::Endpoint endpoint) {
      EXPECT(!error && endpoint.transport() == transport_of(fabric));
      peer.session = std::make_shared<Session>(std::move(endpoint), random_(), totals_);
      peer.session->start();
    };
    if (it_listens) {
      run_until("a peer to listen", [&] { return peer.process->has_word(); });
      station.worker.async_connect(peer.process->hear(), {.timeout = kHangsAfter}, on_connected);
    } else {
      station.listener.async_accept(on_connected);
    }
    run_until("a connection", [&] { return peer.session != nullptr; });
    await_progress(peer);
    return peer;
  }

  void await_progress(const Peer& peer) {
    const auto before = peer.session->progress();
    run_until("traffic",
              [&] { return peer.session->progress() > before || peer.session->error(); });
    expect_error(peer, {});
  }

  Clock::time_point await_end(const Peer& peer) {
    run_until("the end of " + peer.session->peer().describe(),
              [&] { return peer.session->ended_at().has_value(); });
    return peer.session->ended_at().value_or(Clock::now());
  }

  // A peer that exits in good order has found nothing wrong either.
  void await_exit(Peer& peer) {
    await_end(peer);
    run_until("a peer's exit", [&] { return peer.process->has_word(); });
    EXPECT(peer.process->succeeded());
  }

  void kill(const Peer& peer) {
    expect_error(peer, {});
    const auto start = Clock::now();
    EXPECT(::kill(peer.process->id(), SIGKILL) == 0);
    times_to_error_[transport_of(peer.fabric)].push_back(
        Milliseconds{await_end(peer) - start}.count());
    expect_error(peer, Error::peer_lost);
  }

  void close(Peer& peer) {
    Outcome closed;
    peer.session->peer().async_close(closed.handler());
    run_until("a close", [&] { return closed.calls != 0; });
    if (closed.error) throw halyard::system_error{closed.error, peer.session->peer().describe()};
    await_exit(peer);
  }

  void stop_for_a_while(Peer& peer) {
    ++stops_;
    peer.process->stop();
    run_for(random_time(3 * kGrace));
    check_bystanders();
    peer.process->resume();
    const auto before = peer.session->progress();
    run_until("a resumed peer",
              [&] { return peer.session->progress() > before + 1 || peer.session->error(); });
    if (peer.session->error()) {
      expect_error(peer, Error::outcome_unknown);
      ++cut_off_;
    }
    peer.session->peer().abort();
    await_exit(peer);
  }

  void check_bystanders() {
    for (const Peer& peer : bystanders_) await_progress(peer);
  }

  // Its listener has moved on to a new UCX worker. It would keep the old one alive, and share
  // none with the victims.
  void renew_tcp_bystander() {
    tcp_clients_ -= kClientsPerUcxWorker;
    close(bystanders_.back());
    bystanders_.back() = start_peer(Fabric::tcp_by_ucx, true, false);
  }

  std::vector<Fabric> fabrics_ = all_fabrics();
  std::mt19937_64 random_;
  Totals totals_;
  std::size_t rounds_ = 0;
  std::size_t stops_ = 0;
  std::size_t cut_off_ = 0;
  /// Those of the bystanders' listener.
  std::size_t tcp_clients_ = 0;
  std::map<halyard::Transport, std::vector<double>> times_to_error_;
  asio::io_context io_;
  std::map<std::pair<Fabric, bool>, std::unique_ptr<Station>> stations_;
  std::vector<Peer> bystanders_;
};

std::uint64_t number_from(std::string_view text) {
  std::uint64_t number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || rest != text.end()) {
    throw std::runtime_error{"'" + std::string{text} + "' is not a whole number"};
  }
  return number;
}

void soak(std::chrono::seconds duration, std::uint64_t seed) {
  std::cout << "Soaking for " << duration.count() << " s with seed " << seed << '\n' << std::flush;
  Hub hub{seed};
  Jobs jobs{seed};
  const auto start = Clock::now();
  std::vector<std::vector<Footprint>> history;
  for (int tenth = 1; tenth <= 10; ++tenth) {
    // In short turns, because nothing answers the hub's bystanders meanwhile.
    while (Clock::now() < start + (duration * tenth / 10.0)) {
      for (const auto limit = Clock::now() + 200ms; Clock::now() < limit;) hub.play_round();
      jobs.play_round();
    }
    std::vector<Footprint>& now = history.emplace_back(jobs.footprints());
    now.push_back(hub.footprint());
    std::cout << std::setw(4) << tenth * 10 << "%: hub " << now.back() << "; rank " << now.front()
              << '\n'
              << std::flush;
  }
  jobs.finish();
  hub.report(std::cout);
  jobs.report(std::cout);

  // The first third is for pools and caches to fill.
  for (std::size_t process = 0; const Footprint& last : history.back()) {
    const Footprint& early = history[2][process++];
    const bool has_more_memory = last.resident_kib > early.resident_kib + kAllowedGrowthKib ||
                                 last.heap_kib > early.heap_kib + kAllowedGrowthKib;
    if (last.descriptors > early.descriptors || (has_more_memory && !kSanitized))
      throw std::runtime_error{halyard::concat("a process grew from ", early, " to ", last)};
  }
  std::cout << "No hang, wrong byte or growth.\n";
}

}  // namespace
}  // namespace soak

int main(int argc, char** argv) try {
  if (const auto status = test::run_if_child(argc, argv)) return *status;
  if (argc != 2 && argc != 3) throw std::runtime_error{"usage: soak SECONDS [SEED]"};
  soak::soak(std::chrono::seconds{soak::number_from(argv[1])},
             argc == 3 ? soak::number_from(argv[2]) : std::random_device{}());
  return 0;
} catch (const std::exception& error) {
  std::cerr << "soak: " << error.what() << '\n';
  return 1;
}

#include "soak/jobs.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "core/file_descriptor.hpp"
#include "core/text.hpp"
#include "soak/rank.hpp"
#include "soak/session.hpp"

namespace soak {
namespace {

using namespace test;
using halyard::concat;

enum Layout : std::uint8_t {
  kSharedMemory,
  kMessages,
  kSharedMemoryByUcx,
  kTcp,
  kTcpByUcx,
  kLayouts
};

// RDMA takes the place of the first layout's links, and there are no others.
std::uint64_t layout_count() { return is_on_rdma() ? 1 : std::uint64_t{kLayouts}; }

/// What a process is told in order to join a job.
struct Invitation {
  static Invitation from(const std::string& text) {
    Invitation read;
    std::istringstream{text} >> read.layout >> read.port >> read.seed >> read.size >> read.rank;
    return read;
  }

  [[nodiscard]] std::string for_rank(std::size_t its_rank) const {
    return concat(layout, ' ', port, ' ', seed, ' ', size, ' ', its_rank);
  }

  std::uint64_t layout = 0;
  int port = 0;
  std::uint64_t seed = 0;
  std::size_t size = 0;
  std::size_t rank = 0;
};

// Below the ports that the kernel hands out, which could be taken before rank 0 listens.
int unused_port() {
  for (std::random_device random;;) {
    const auto port = static_cast<std::uint16_t>(10'000 + (random() % 10'000));
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    const halyard::FileDescriptor socket{::socket(AF_INET, SOCK_STREAM, 0), "socket"};
    if (::bind(socket.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      return port;
  }
}

halyard::Settings settings_in(std::uint64_t layout) {
  halyard::Settings settings = settings_for(layout >= kTcp ? Fabric::tcp : Fabric::shared_memory);
  if (layout == kSharedMemoryByUcx || layout == kTcpByUcx)
    settings.transport = halyard::TransportChoice::ucx;
  settings.shared_memory_collectives = layout != kMessages && !is_on_rdma();
  settings.cancel_grace = kHangsAfter;
  return settings;
}

Rank join(Side& side, const Invitation& job) {
  for (const auto& [name, value] :
       std::map<std::string, std::string>{{"MASTER_ADDR", "127.0.0.1"},
                                          {"HALYARD_MASTER_PORT", concat(job.port)},
                                          {"TORCHELASTIC_RUN_ID", concat(job.seed)},
                                          {"WORLD_SIZE", concat(job.size)},
                                          {"RANK", concat(job.rank)}}) {
    ::setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no join is running
  }
  return {side, halyard::join(side.worker), job.seed};
}

/// Works until the hub tells rank 0 to end, or a rank dies. Returns what to tell the hub.
std::string take_part(Side& side, const Invitation& job, const Line& hub) {
  Rank rank = join(side, job);
  hub.tell("joined");
  std::size_t steps = 0;
  try {
    for (int ends = 0; ends == 0; ++steps) {
      rank.step();
      ends = job.rank == 0 && hub.has_word() && hub.hear() == "end" ? 1 : 0;
      rank.world().broadcast(ends, 0);
    }
    rank.world().barrier();
    return concat(steps, " left");
  } catch (const halyard::system_error& failure) {
    // Another survivor may have been quicker to drop its region or to leave.
    const error_code cause = failure.code();
    if (cause != Error::peer_lost && cause != Error::no_such_region && cause != Error::peer_closed)
      throw;
    error_code error;
    rank.world().barrier(error);
    if (error != Error::peer_lost) throw;
    return concat(steps, " lost ", rank.world().failure().rank);
  }
}

void victim_main(const Line& hub, const Arguments& arguments) {
  const Invitation job = Invitation::from(arguments[0]);
  Side side{settings_in(job.layout)};
  hub.tell(take_part(side, job, hub));
}

// The arguments invite it to a lasting job in each layout.
void survivor_main(const Line& hub, const Arguments& arguments) {
  std::deque<Side> sides;
  std::deque<Rank> lasting;
  for (const std::string& text : arguments) {
    const Invitation job = Invitation::from(text);
    lasting.push_back(join(sides.emplace_back(settings_in(job.layout)), job));
    lasting.back().warm_up();
  }
  for (std::string order; (order = hub.hear()) != "finish";) {
    if (order == "footprint") {
      // The last job's connections may still be closing.
      Footprint own = Footprint::now();
      for (int look = 0; look < 5; ++look) {
        for (Side& side : sides) side.run_for(2ms);
        own = own.least(Footprint::now());
      }
      hub.tell(concat(own.descriptors, ' ', own.resident_kib, ' ', own.heap_kib));
      continue;
    }
    const Invitation job = Invitation::from(order);
    try {
      const std::string ending = take_part(sides[job.layout], job, hub);
      for (int steps = 0; steps < 5; ++steps) lasting[job.layout].step();
      lasting[job.layout].world().barrier();
      hub.tell(ending);
    } catch (const std::exception& error) {
      // Unwinding would make the other survivor fail, and the hub end, before this is shown.
      std::cerr << concat("soak: rank ", job.rank, ": ", error.what(), '\n');
      std::_Exit(1);
    }
  }
}

void await_word(const Process& process, const std::string& what) {
  for (const auto limit = Clock::now() + kHangsAfter; !process.has_word();) {
    if (Clock::now() > limit) throw std::runtime_error{"hung waiting for " + what};
    std::this_thread::sleep_for(1ms);
  }
}

std::string hear(const Process& process, const std::string& what) {
  await_word(process, what);
  try {
    return process.hear();
  } catch (const std::runtime_error&) {
    throw std::runtime_error{"a rank failed before " + what};
  }
}

void expect_exit(Process& process) {
  await_word(process, "a rank's exit");
  EXPECT(process.succeeded());
}

}  // namespace

Jobs::Jobs(std::uint64_t seed) : random_{seed} {
  std::array<Arguments, 2> invitations;
  for (std::uint64_t layout = 0; layout < layout_count(); ++layout) {
    const Invitation job{layout, unused_port(), random_(), 2};
    for (const std::size_t rank : {0, 1}) invitations.at(rank).push_back(job.for_rank(rank));
  }
  for (const Arguments& arguments : invitations) survivors_.emplace_back(survivor_main, arguments);
  // Whatever is made on first use and then kept must not pass for growth later.
  for (std::uint64_t layout = 0; layout < layout_count(); ++layout)
    play_round(layout, Fate::leaves);
}

void Jobs::play_round() {
  const auto layout = random_() % layout_count();
  play_round(layout, static_cast<Fate>(std::min<std::uint64_t>(random_() % 5, 2)));
}

void Jobs::play_round(std::uint64_t layout, Fate fate) {
  const Invitation job{layout, unused_port(), random_(), 3};
  const std::size_t victims_rank = random_() % job.size;
  Process victim{victim_main, {job.for_rank(victims_rank)}};
  std::vector<const Process*> ranks{&survivors_.front(), &survivors_.back()};
  ranks.insert(ranks.begin() + static_cast<std::ptrdiff_t>(victims_rank), &victim);
  for (std::size_t rank = 0; rank < job.size; ++rank) {
    if (rank != victims_rank) ranks[rank]->tell(job.for_rank(rank));
  }
  const std::string name = concat("the job '", job.for_rank(victims_rank), '\'',
                                  fate == Fate::killed ? " with a kill" : "");
  for (const Process* rank : ranks) EXPECT(hear(*rank, "joining " + name) == "joined");

  pause_at_random(100'000);
  if (fate == Fate::stopped) {
    ++stops_;
    const Process& chosen = *ranks[random_() % job.size];
    chosen.stop();
    pause_at_random(200'000);
    chosen.resume();
  }
  if (fate == Fate::killed) {
    ++kills_;
    if (random_() % 4 == 0) victim.stop(), pause_at_random(20'000);
    victim.kill();
    std::erase(ranks, &victim);
  } else {
    ranks.front()->tell("end");
  }

  const std::string expected = fate == Fate::killed ? concat(" lost ", victims_rank) : " left";
  for (const Process* rank : ranks) {
    const std::string ending = hear(*rank, "the end of " + name);
    if (!ending.ends_with(expected))
      throw std::runtime_error{concat(name, " ended with '", ending, "' instead of", expected)};
    if (rank == ranks.front()) steps_ += std::stoul(ending);
  }
  if (fate != Fate::killed) expect_exit(victim);
  ++rounds_;
}

void Jobs::pause_at_random(std::uint64_t most_microseconds) {
  std::this_thread::sleep_for(std::chrono::microseconds{random_() % most_microseconds});
}

std::vector<Footprint> Jobs::footprints() {
  std::vector<Footprint> all;
  for (const Process& survivor : survivors_) survivor.tell("footprint");
  for (const Process& survivor : survivors_) {
    Footprint& its = all.emplace_back();
    std::istringstream{hear(survivor, "a footprint")} >> its.descriptors >> its.resident_kib >>
        its.heap_kib;
  }
  return all;
}

void Jobs::finish() {
  for (const Process& survivor : survivors_) survivor.tell("finish");
  for (Process& survivor : survivors_) expect_exit(survivor);
}

void Jobs::report(std::ostream& out) const {
  out << rounds_ << " jobs, " << kills_ << " with a kill, " << stops_ << " with a stop; " << steps_
      << " collectives, messages and uses of regions checked\n";
}

}  // namespace soak

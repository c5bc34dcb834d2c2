#include "load.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

namespace bench::calls {
namespace {

constexpr std::size_t kBytesInFlight = std::size_t{256} << 20U;
constexpr std::chrono::milliseconds kTurn{250};
// A turn has at least this many times the calls in flight, so that its start and end weigh little.
constexpr std::size_t kLeastRounds = 4;

// Each request starts one cache line further into the noise. So a stale or misdirected reply
// differs everywhere, and no time goes into writing requests.
constexpr std::size_t kLine = 64;
constexpr std::size_t kStarts = 1021;
constexpr std::size_t kCallsPerFullCheck = 61;

}  // namespace

std::size_t calls_in_flight(std::size_t clients, std::size_t bytes) {
  return std::clamp<std::size_t>(kBytesInFlight / bytes, 1, clients);
}

void Call::check_size(std::size_t size) const {
  if (size == request.size()) return;
  throw std::runtime_error{"a reply has " + std::to_string(size) + " bytes instead of " +
                           std::to_string(request.size())};
}

void Call::check_piece(std::size_t offset, Bytes piece) const {
  const auto matches = [&](std::size_t from, std::size_t to) {
    from = std::max(from, offset);
    to = std::min(to, offset + piece.size());
    return from >= to || std::memcmp(&piece[from - offset], &request[from], to - from) == 0;
  };
  const std::size_t size = request.size();
  if (compares_all || size <= 2 * kLine ? matches(0, size)
                                        : matches(0, kLine) && matches(size - kLine, size)) {
    return;
  }
  throw std::runtime_error{"wrong bytes in a reply of " + std::to_string(size) + " bytes"};
}

Load::Load(std::size_t clients, std::size_t in_flight, std::size_t bytes)
    : in_flight_{in_flight},
      bytes_{bytes},
      noise_(bytes + (kStarts * kLine)),
      idle_(clients),
      calls_by_client_(clients) {
  std::mt19937 random{std::random_device{}()};
  std::ranges::generate(noise_, [&] { return static_cast<std::byte>(random()); });
  std::iota(idle_.begin(), idle_.end(), 0);
}

void Load::begin_warm_up() {
  begin_turn();
  warms_up_ = true;
}

void Load::begin_turn() {
  warms_up_ = false;
  first_of_turn_ = started_;
  end_of_turn_ = Clock::now() + kTurn;
}

bool Load::start(Call& call) {
  const std::size_t least =
      std::max(kLeastRounds * in_flight_, warms_up_ ? calls_by_client_.size() : 0);
  call.start = Clock::now();
  if (call.start >= end_of_turn_ && calls_in_turn() >= least) return false;
  call.client = idle_.front();
  idle_.pop_front();
  call.request = Bytes{noise_}.subspan(started_ % kStarts * kLine, bytes_);
  call.compares_all = warms_up_ || started_ % kCallsPerFullCheck == 0;
  ++started_;
  return true;
}

void Load::finish(const Call& call) {
  idle_.push_back(call.client);
  if (warms_up_) return;
  latencies_.add(Clock::now() - call.start);
  ++calls_by_client_[call.client];
}

}  // namespace bench::calls

#include "soak/session.hpp"

#include <algorithm>
#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cstring>
#include <stdexcept>

namespace soak {

// NOLINTNEXTLINE(misc-use-internal-linkage): GCC warns about such a type in a coroutine's frame
struct Label {
  std::uint64_t number;  // Counts only the sends that succeeded.
  std::uint64_t salt;
};

namespace {

using namespace test;
using halyard::Buffer;

constexpr halyard::MessageId kMessage = 1;
constexpr halyard::MessageId kCall = 2;
constexpr std::size_t kLargest = 2 << 20;
constexpr std::size_t kSalts = 4096;
constexpr std::uint8_t kSpoilt = 0xee;
constexpr auto kResults = asio::as_tuple(asio::use_awaitable);

std::span<const std::uint8_t> content(std::size_t size, std::uint64_t salt) {
  static const Data source = pattern(kLargest + kSalts);
  return std::span{source}.subspan(salt % kSalts, size);
}

void spoil(Buffer& data) { std::ranges::fill(data.as_span<std::uint8_t>(), kSpoilt); }

bool holds(const Buffer& data, std::span<const std::uint8_t> expected) {
  return expected.empty() || std::memcmp(data.data(), expected.data(), expected.size()) == 0;
}

Label label_of(const halyard::MessageInfo& info) { return info.header().as_span<Label>()[0]; }

}  // namespace

void Session::start() {
  spawn(send_messages());
  spawn(receive_messages());
  spawn(make_calls());
  spawn(answer_calls());
}

void Session::spawn(Task task) {
  ++activities_;
  asio::co_spawn(peer_.get_executor(), std::move(task),
                 [this, self = shared_from_this()](const std::exception_ptr& failure) {
                   try {
                     std::rethrow_exception(failure);
                   } catch (const halyard::system_error& error) {
                     if (!error_) error_ = error.code();
                   }
                   if (--activities_ == 0) ended_at_ = Clock::now();
                 });
}

std::size_t Session::random_size() {
  constexpr std::array<std::size_t, 8> bounds{1, 64, 64, 1000, 20'000, 20'000, 300'000, kLargest};
  const std::size_t bound = bounds.at(random_() % bounds.size());
  return random_() % bound;
}

Buffer Session::buffer_of_random_kind(std::size_t size) {
  return {random_() % 2 == 0 ? halyard::MemoryKind::host : halyard::MemoryKind::shared, size};
}

Buffer Session::copy_of(halyard::ConstView bytes) {
  Buffer buffer = buffer_of_random_kind(bytes.size());
  halyard::copy(buffer, bytes);
  return buffer;
}

halyard::Timeout Session::random_timeout() {
  if (random_() % 3 != 0) return {};
  return std::chrono::microseconds{random_() % (random_() % 2 == 0 ? 50 : 5000)};
}

halyard::SendOptions Session::random_options() {
  return {.protocol = static_cast<Protocol>(random_() % 3), .timeout = random_timeout()};
}

bool Session::was_cut_short(const error_code& error) {
  const bool cancelled = error == asio::error::timed_out || error == asio::error::operation_aborted;
  totals_.cancellations += cancelled ? 1 : 0;
  if (error && !cancelled && error != Error::withdrawn && error != Error::no_reply &&
      error != Error::rejected && error != Error::eager_too_large) {
    throw halyard::system_error{error};
  }
  return error.failed();
}

Task Session::send_messages() {
  asio::steady_timer timer{peer_.get_executor()};
  for (Label label{};;) {
    label.salt = random_();
    Buffer data = copy_of(content(random_size(), label.salt));
    const halyard::ConstView whole{data};
    const std::size_t cut = random_() % (data.size() + 1);
    halyard::SendOptions options = random_options();
    options.header = halyard::view_of(label);
    auto send =
        peer_.async_send_data(kMessage, {whole.subview(0, cut), whole.subview(cut)}, options);

    error_code error;
    if (random_() % 4 == 0) {
      timer.expires_after(std::chrono::microseconds{random_() % 2000});
      auto race = asio::experimental::make_parallel_group(std::move(send),
                                                          timer.async_wait(asio::deferred));
      error = std::get<1>(
          co_await race.async_wait(asio::experimental::wait_for_one{}, asio::use_awaitable));
    } else {
      error = std::get<0>(co_await std::move(send)(kResults));
    }
    spoil(data);
    if (!was_cut_short(error)) ++label.number;
  }
}

Task Session::receive_messages() {
  Buffer room = buffer_of_random_kind(kLargest);
  std::uint8_t& first = room.as_span<std::uint8_t>().front();
  for (;;) {
    first = kSpoilt;
    const auto start = Clock::now();
    const halyard::Options options{.timeout = random_timeout()};
    const auto [error, info] = co_await peer_.async_receive_data(kMessage, room, options, kResults);
    if (was_cut_short(error)) {
      // Only a payload that stood still for the grace may be left half written.
      EXPECT(error != asio::error::timed_out || first == kSpoilt || Clock::now() - start >= kGrace);
      continue;
    }
    if (label_of(info).number != received_) {
      throw std::runtime_error{
          peer_.describe() + ": message " + std::to_string(label_of(info).number) + " of " +
          std::to_string(info.size()) + " bytes came instead of " + std::to_string(received_)};
    }
    EXPECT(holds(room, content(info.size(), label_of(info).salt)));
    ++received_;
    ++totals_.messages;
    totals_.bytes += info.size();
  }
}

Task Session::make_calls() {
  for (;;) {
    const auto request = content(random_size(), random_());
    Buffer data = copy_of(request);
    const halyard::SendOptions options = random_options();
    auto [error, reply] = co_await peer_.async_call(kCall, data, options, kResults);
    spoil(data);
    if (was_cut_short(error)) continue;
    const halyard::Options patience{.timeout = random_timeout()};
    if (was_cut_short(std::get<0>(co_await reply.async_fetch(data, patience, kResults)))) continue;
    EXPECT(reply.size() == request.size() && holds(data, request));
    ++answered_;
    totals_.messages += 2;
    totals_.bytes += 2 * data.size();
  }
}

Task Session::answer_calls() {
  for (;;) {
    halyard::Message call = co_await peer_.async_receive(kCall);
    Buffer data = buffer_of_random_kind(call.size());
    if (was_cut_short(std::get<0>(co_await call.async_fetch(data, kResults)))) continue;
    const halyard::SendOptions options = random_options();
    const auto [error] = co_await call.async_reply(data, options, kResults);
    // The peer's close waits until its later requests are taken too, so only `eof` ends this.
    if (error != Error::peer_closed) was_cut_short(error);
    spoil(data);
  }
}

}  // namespace soak

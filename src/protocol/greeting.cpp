#include "protocol/greeting.hpp"

#include <algorithm>
#include <boost/crc.hpp>
#include <halyard/core/limits.hpp>
#include <string_view>

namespace halyard::protocol {
namespace {

// Every version starts with these eight bytes and its number.
constexpr std::string_view kMagic = "HALYARD\n";
constexpr std::size_t kHeadSize = kMagic.size() + 2 + 2 + 4;
constexpr std::size_t kChecksumSize = 4;
constexpr std::size_t kFixedBodySize = (3 * 8) + (3 * 4) + kChecksumSize;
constexpr std::size_t kMaxBodySize = 65536;

void put_string(WireWriter& out, const std::string& text) {
  out.put(static_cast<std::uint32_t>(text.size()));
  out.put_bytes(text);
}

std::string take_string(WireReader& in) {
  return std::string{ConstView{in.take_bytes(in.take<std::uint32_t>())}.as_string()};
}

// UCX trusts an address blindly, so a damaged one must not reach it.
std::uint32_t checksum_of(Bytes greeting) {
  boost::crc_32_type checksum;
  checksum.process_bytes(greeting.data(), greeting.size() - kChecksumSize);
  return checksum.checksum();
}

// These strings reach logs and error messages.
bool is_printable(const std::string& text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

bool is_valid(const Greeting& greeting) {
  using Step = Greeting::Step;
  const bool grants_credit = greeting.step == Step::hello || greeting.step == Step::welcome;
  const bool has_address = greeting.step == Step::welcome || greeting.step == Step::join;
  return is_printable(greeting.locality) && is_printable(greeting.obstacle) &&
         has_address == !greeting.ucx_address.empty() &&
         (!grants_credit || (greeting.credit >= limits::min_credit_bytes &&
                             greeting.credit <= limits::max_credit_bytes));
}

}  // namespace

std::vector<std::byte> encode(const Greeting& greeting) {
  std::string obstacle = greeting.obstacle;
  std::ranges::replace_if(obstacle, [](char c) { return c < ' ' || c > '~'; }, '?');
  const std::size_t body_size =
      kFixedBodySize + greeting.locality.size() + obstacle.size() + greeting.ucx_address.size();
  std::vector<std::byte> bytes(kHeadSize + body_size);
  WireWriter out{bytes.data()};
  out.put_bytes(kMagic);
  out.put(kWireVersion);
  out.put(static_cast<std::uint16_t>(greeting.step));
  out.put(static_cast<std::uint32_t>(body_size));
  out.put(greeting.token);
  out.put(greeting.credit);
  out.put(greeting.worker);
  put_string(out, greeting.locality);
  put_string(out, obstacle);
  put_string(out, greeting.ucx_address);
  out.put(checksum_of(bytes));
  return bytes;
}

DecodedGreeting decode_greeting(Bytes received) {
  if (!kMagic.starts_with(ConstView{received}.subview(0, kMagic.size()).as_string())) {
    return {.error = Error::protocol_violation};
  }
  if (received.size() < kHeadSize) return {.missing = kHeadSize - received.size()};

  WireReader in{received.subspan(kMagic.size())};
  if (in.take<std::uint16_t>() != kWireVersion) return {.error = Error::version_mismatch};
  const Greeting::Step step{in.take<std::uint16_t>()};
  const std::size_t body_size = in.take<std::uint32_t>();
  if (step < Greeting::Step::hello || step > Greeting::Step::denial || body_size > kMaxBodySize) {
    return {.error = Error::protocol_violation};
  }
  if (in.rest().size() < body_size) return {.missing = body_size - in.rest().size()};

  Greeting greeting{.step = step,
                    .token = in.take<std::uint64_t>(),
                    .credit = in.take<std::uint64_t>(),
                    .worker = in.take<std::uint64_t>(),
                    .locality = take_string(in),
                    .obstacle = take_string(in),
                    .ucx_address = take_string(in)};
  const auto checksum = in.take<std::uint32_t>();
  if (!in.read_exactly() || !is_valid(greeting) || checksum != checksum_of(received)) {
    return {.error = Error::protocol_violation};
  }
  return {.greeting = std::move(greeting)};
}

}  // namespace halyard::protocol

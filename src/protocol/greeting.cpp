#include "protocol/greeting.hpp"

#include <array>
#include <halyard/core/limits.hpp>

#include "core/text.hpp"

namespace halyard::protocol {
namespace {

constexpr std::size_t kHeadSize = 4;
constexpr std::size_t kFixedBodySize = 3 + (4 * 8);
constexpr std::size_t kMaxBodySize = 65536;

// In the order of the wire.
template <class AnyGreeting>
auto strings_of(AnyGreeting& greeting) {
  return std::array{&greeting.offer.no_shared_memory,
                    &greeting.offer.no_rdma,
                    &greeting.locality,
                    &greeting.client_address,
                    &greeting.local_key,
                    &greeting.denial,
                    &greeting.ucx_address};
}

// Reasons reach logs and error messages. Only UCX's address is binary.
Greeting with_printable_text(Greeting greeting) {
  for (std::string* text : strings_of(greeting)) {
    if (text != &greeting.ucx_address) *text = printable(*text);
  }
  return greeting;
}

bool is_valid(const Greeting& greeting) {
  using Step = Greeting::Step;
  const bool grants_credit = greeting.step == Step::hello || greeting.step == Step::welcome;
  return greeting.step >= Step::hello && greeting.step <= Step::full &&
         greeting.offer.kinds <= LinkOffer::kAll &&
         (greeting.step != Step::welcome || greeting.offer.kinds != 0) &&
         with_printable_text(greeting) == greeting &&
         (!grants_credit || (greeting.credit >= limits::min_credit_bytes &&
                             greeting.credit <= limits::max_credit_bytes));
}

}  // namespace

void LinkOffer::withdraw(LinkKind kind, const std::string& reason) {
  if (!has(kind)) return;
  kinds ^= static_cast<std::uint8_t>(kind);
  if (kind == LinkKind::shared_memory) no_shared_memory = reason;
  if (kind == LinkKind::rdma) no_rdma = reason;
}

void LinkOffer::narrow(const LinkOffer& other) {
  if (!other.has(LinkKind::shared_memory))
    withdraw(LinkKind::shared_memory, other.no_shared_memory);
  if (!other.has(LinkKind::rdma)) withdraw(LinkKind::rdma, other.no_rdma);
  kinds &= other.kinds;
}

std::vector<std::byte> encode(const Greeting& greeting) {
  const Greeting clean = with_printable_text(greeting);
  std::size_t body_size = kFixedBodySize;
  for (const std::string* text : strings_of(clean)) body_size += 4 + text->size();
  std::vector<std::byte> bytes(kHeadSize + body_size);
  WireWriter out{bytes.data()};
  out.put(static_cast<std::uint32_t>(body_size));
  out.put(static_cast<std::uint8_t>(clean.step));
  out.put(clean.offer.kinds);
  out.put(static_cast<std::uint8_t>(clean.encrypts));
  out.put(clean.token);
  out.put(clean.credit);
  out.put(clean.worker);
  out.put(clean.time);
  for (const std::string* text : strings_of(clean)) {
    out.put(static_cast<std::uint32_t>(text->size()));
    out.put_bytes(*text);
  }
  return bytes;
}

DecodedGreeting decode_greeting(Bytes received) {
  if (received.size() < kHeadSize) return {.missing = kHeadSize - received.size()};
  WireReader in{received};
  const std::size_t body_size = in.take<std::uint32_t>();
  if (body_size > kMaxBodySize) return {.error = Error::protocol_violation};
  if (in.rest().size() < body_size) return {.missing = body_size - in.rest().size()};
  Greeting greeting{.step = Greeting::Step{in.take<std::uint8_t>()}};
  greeting.offer.kinds = in.take<std::uint8_t>();
  const auto encrypts = in.take<std::uint8_t>();
  greeting.encrypts = encrypts != 0;
  greeting.token = in.take<std::uint64_t>();
  greeting.credit = in.take<std::uint64_t>();
  greeting.worker = in.take<std::uint64_t>();
  greeting.time = in.take<std::uint64_t>();
  for (std::string* text : strings_of(greeting))
    *text = ConstView{in.take_bytes(in.take<std::uint32_t>())}.as_string();
  if (!in.read_exactly() || encrypts > 1 || !is_valid(greeting))
    return {.error = Error::protocol_violation};
  return {.greeting = std::move(greeting)};
}

}  // namespace halyard::protocol

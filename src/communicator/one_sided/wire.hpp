#pragma once

#include <cstdint>
#include <halyard/collective/detail/window_update.hpp>
#include <halyard/core/limits.hpp>
#include <optional>
#include <string>

#include "protocol/wire.hpp"

// The messages between the ranks of a window.
namespace halyard::communicator::one_sided {

using Update = detail::WindowUpdate;
using Verb = detail::WindowVerb;

/// Where a rank receives the messages of one window.
struct Address {
  std::uint32_t mailbox = 0;
  std::uint32_t window = 0;
};

/// Why an owner refuses a step or a lock.
enum class Refusal : std::uint8_t {
  none,
  out_of_bounds,
  undefined,
  holder_left,
  holder_died,
  withdrawn
};

/// Returns the start of `size` new bytes at the end of `message`.
inline std::byte* extend(std::string& message, std::size_t size) {
  message.resize(message.size() + size);
  return MutableView{message}.as_span().last(size).data();
}

struct Head {
  enum class Kind : std::uint8_t {
    /// `Step`s follow.
    steps,
    /// For each step of one message: a `Refusal`, and if there is none what the step fetched.
    answers,
    /// `detail` is the `LockMode`.
    lock,
    /// Each `lock` gets one, with its `serial`. `detail` is a `Refusal`.
    lock_answer,
    /// Also ends a wait for the lock.
    unlock,
    /// The sender has closed its window, and keeps the lock for ever.
    abandon,
    /// The answer of a rank that has closed its window.
    closed,
    region_request,
    /// A `RegionHandle` for the sender's part follows.
    region,
  };

  static constexpr std::size_t kSize = 24;

  [[nodiscard]] bool awaits_answer() const { return kind == Kind::steps || kind == Kind::lock; }

  [[nodiscard]] std::string encode() const {
    std::string message;
    protocol::WireWriter out{extend(message, kSize)};
    out.put(static_cast<std::uint8_t>(kind));
    out.put(detail);
    out.put(serial);
    for (const std::uint32_t field : {window, to, from, answer_to.mailbox, answer_to.window})
      out.put(field);
    return message;
  }

  static std::optional<Head> decode(protocol::WireReader& in) {
    const Head head{.kind = Kind{in.take<std::uint8_t>()},
                    .detail = in.take<std::uint8_t>(),
                    .serial = in.take<std::uint16_t>(),
                    .window = in.take<std::uint32_t>(),
                    .to = in.take<std::uint32_t>(),
                    .from = in.take<std::uint32_t>(),
                    .answer_to = {in.take<std::uint32_t>(), in.take<std::uint32_t>()}};
    return in.ok() && head.kind <= Kind::region ? std::optional{head} : std::nullopt;
  }

  Kind kind{};
  std::uint8_t detail = 0;
  std::uint16_t serial = 0;
  std::uint32_t window = 0;
  // Ranks of the window's communicator.
  std::uint32_t to = 0;
  std::uint32_t from = 0;
  Address answer_to{};
};

/// Whether the fields fit each other and an access of `size` bytes.
inline bool is_well_formed(const Update& update, std::uint64_t size) {
  const std::uint32_t element = update.type.size;
  if (update.verb > Verb::compare_swap || element == 0 || element > UINT8_MAX) return false;
  if (update.verb == Verb::compare_swap) return update.fetches && size == element;
  if (update.verb == Verb::write) return !update.fetches;
  return (update.has_input() || update.fetches) && (size == element || size % element == 0);
}

/// An update of one run of bytes.
struct Step {
  static constexpr std::size_t kHeadSize = 16;

  void append_to(std::string& message) const {
    protocol::WireWriter out{extend(message, kHeadSize + input.size() + expected.size())};
    out.put(static_cast<std::uint8_t>(update.verb));
    out.put(static_cast<std::uint8_t>((update.fetches ? 1 : 0) + (update.type.located ? 2 : 0)));
    out.put(static_cast<std::uint8_t>(update.op));
    out.put(update.custom);
    out.put(static_cast<std::uint8_t>(update.type.scalar));
    out.put(static_cast<std::uint8_t>(update.type.size));
    out.put(size);
    out.put(offset);
    out.put_bytes(input);
    out.put_bytes(expected);
  }

  static std::optional<Step> decode(protocol::WireReader& in) {
    Step step;
    Update& update = step.update;
    update.verb = Verb{in.take<std::uint8_t>()};
    const unsigned flags = in.take<std::uint8_t>();
    update.fetches = (flags & 1U) != 0;
    update.type.located = (flags & 2U) != 0;
    update.op = Operator{in.take<std::uint8_t>()};
    update.custom = in.take<std::uint8_t>();
    update.type.scalar = Scalar{in.take<std::uint8_t>()};
    update.type.size = in.take<std::uint8_t>();
    step.size = in.take<std::uint16_t>();
    step.offset = in.take<std::uint64_t>();
    if (update.has_input()) step.input = in.take_bytes(step.size);
    if (update.verb == Verb::compare_swap) step.expected = in.take_bytes(step.size);
    const bool is_valid =
        in.ok() && flags <= 3 && step.size != 0 && is_well_formed(update, step.size);
    return is_valid ? std::optional{step} : std::nullopt;
  }

  Update update{};
  std::uint64_t offset = 0;
  std::uint16_t size = 0;
  Bytes input{};
  Bytes expected{};
};

/// The answer to one step.
struct StepAnswer {
  /// `fetched_size` is what the step asked for.
  static std::optional<StepAnswer> decode(protocol::WireReader& in, std::size_t fetched_size) {
    StepAnswer answer{.refusal = Refusal{in.take<std::uint8_t>()}};
    if (answer.refusal == Refusal::none) answer.fetched = in.take_bytes(fetched_size);
    return in.ok() && answer.refusal <= Refusal::undefined ? std::optional{answer} : std::nullopt;
  }

  Refusal refusal{};
  Bytes fetched{};
};

}  // namespace halyard::communicator::one_sided

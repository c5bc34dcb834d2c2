#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <halyard/collective/elements.hpp>
#include <optional>
#include <string>

namespace halyard::detail {
enum class Collective : std::uint8_t;
}

namespace halyard::collective {

// These records, like the elements themselves, travel as they lie in memory.
static_assert(std::endian::native == std::endian::little);

/// What must be the same in all ranks' calls of a collective.
struct Signature {
  std::uint64_t bytes = 0;
  /// For `permute`, a digest of the routes.
  std::uint32_t root = 0;
  // For reductions.
  std::uint32_t element_size = 0;
  Scalar scalar{};
  std::uint8_t located = 0;
  std::uint8_t reduction = 0;

  detail::Collective what{};
  std::uint32_t unused = 0;

  bool operator==(const Signature&) const = default;
};

/// Goes with all data of a collective.
struct Seal {
  Signature signature;
  /// How many collectives came before it.
  std::uint32_t sequence = 0;
  /// Of all signatures so far, so that a barrier also vouches for the calls before it.
  std::uint32_t digest = 0;

  bool operator==(const Seal&) const = default;
};

static_assert(sizeof(Seal) == 32 && offsetof(Signature, scalar) == 16 &&
              offsetof(Signature, what) == 19);

constexpr std::uint32_t mix(std::uint32_t digest, std::uint64_t value) {
  value = (value ^ digest) * 0x9e37'79b9'7f4a'7c15;
  return static_cast<std::uint32_t>(((value ^ (value >> 29U)) * 0xd6e8'feb8'6659'fd93) >> 32U);
}

/// The last calls of one rank on one communicator.
class History {
 public:
  Seal add(const Signature& signature) {
    // Put together in registers: to load whole words of fields just stored stalls the processor.
    const auto byte = [](auto field, unsigned place) {
      return std::uint64_t{static_cast<std::uint8_t>(field)} << (8 * place);
    };
    const std::array<std::uint64_t, 3> words{
        signature.bytes, signature.root | (std::uint64_t{signature.element_size} << 32U),
        byte(signature.scalar, 0) | byte(signature.located, 1) | byte(signature.reduction, 2) |
            byte(signature.what, 3)};
    const std::uint64_t digest =
        mix(last_.digest,
            (words[0] * 0xbf58'476d'1ce4'e5b9) + (words[1] * 0x94d0'49bb'1331'11eb) + words[2]);
    const std::array<std::uint64_t, 4> seal{words[0], words[1], words[2],
                                            (calls_ & UINT32_MAX) | (digest << 32U)};
    recent_[calls_++ % recent_.size()] = std::bit_cast<Signature>(words);
    return last_ = std::bit_cast<Seal>(seal);
  }

  [[nodiscard]] const Seal& last() const { return last_; }
  [[nodiscard]] std::uint64_t calls() const { return calls_; }

  /// Null for a call that is still to come, or forgotten.
  [[nodiscard]] const Signature* find(std::uint64_t call) const {
    const bool known = call < calls_ && calls_ - call <= recent_.size();
    return known ? &recent_[call % recent_.size()] : nullptr;
  }

  /// The first call that both remember, and differently.
  [[nodiscard]] std::optional<std::uint64_t> first_difference(const History& other) const;

 private:
  std::uint64_t calls_ = 0;
  Seal last_;
  std::array<Signature, 64> recent_{};
};

const char* name_of(detail::Collective what);

/// Such as "allreduce of 8 float32 with sum".
std::string describe(const Signature& signature);

/// Names both ranks and both calls.
std::string describe_mismatch(std::uint64_t call, int rank, const Signature& signature,
                              int other_rank, const Signature& others);

}  // namespace halyard::collective

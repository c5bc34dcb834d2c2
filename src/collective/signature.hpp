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

static_assert(sizeof(Signature) == 24 && offsetof(Signature, scalar) == 16 &&
              offsetof(Signature, what) == 19);

/// Travels with all data of a collective. It has only whole words, which can stay in registers:
/// loading a word whose fields have just been stored stalls the processor.
struct CollectiveHeader {
  [[nodiscard]] Signature signature() const {
    return std::bit_cast<Signature>(std::array{bytes, shape, kind});
  }
  /// How many collectives came before it.
  [[nodiscard]] std::uint32_t sequence() const { return static_cast<std::uint32_t>(place); }
  /// A digest of all signatures so far, so that a barrier also checks the calls before it.
  [[nodiscard]] std::uint32_t digest() const { return static_cast<std::uint32_t>(place >> 32U); }

  bool operator==(const CollectiveHeader&) const = default;

  std::uint64_t bytes = 0;
  std::uint64_t shape = 0;
  std::uint64_t kind = 0;
  std::uint64_t place = 0;
};

constexpr std::uint32_t mix(std::uint32_t digest, std::uint64_t value) {
  value = (value ^ digest) * 0x9e37'79b9'7f4a'7c15;
  return static_cast<std::uint32_t>(((value ^ (value >> 29U)) * 0xd6e8'feb8'6659'fd93) >> 32U);
}

/// The last calls of one rank on one communicator.
class History {
 public:
  CollectiveHeader add(const Signature& signature) {
    const auto byte = [](auto field, unsigned place) {
      return std::uint64_t{static_cast<std::uint8_t>(field)} << (8 * place);
    };
    const std::uint64_t bytes = signature.bytes;
    const std::uint64_t shape = signature.root | (std::uint64_t{signature.element_size} << 32U);
    const std::uint64_t kind = byte(signature.scalar, 0) | byte(signature.located, 1) |
                               byte(signature.reduction, 2) | byte(signature.what, 3);
    const std::uint64_t digest = mix(
        last().digest(), (bytes * 0xbf58'476d'1ce4'e5b9) + (shape * 0x94d0'49bb'1331'11eb) + kind);
    const std::uint64_t call = calls_++;
    const CollectiveHeader header{bytes, shape, kind, (call & UINT32_MAX) | (digest << 32U)};
    recent_[call % recent_.size()] = header;
    return header;
  }

  /// The reference stays valid until the history wraps around.
  [[nodiscard]] const CollectiveHeader& last() const {
    return recent_[(calls_ - 1) % recent_.size()];
  }
  [[nodiscard]] std::uint64_t calls() const { return calls_; }

  /// Null for a call that is still to come, or forgotten.
  [[nodiscard]] std::optional<Signature> find(std::uint64_t call) const {
    if (call >= calls_ || calls_ - call > recent_.size()) return std::nullopt;
    return recent_[call % recent_.size()].signature();
  }

  struct Difference {
    std::uint64_t call = 0;
    Signature ours;
    Signature theirs;
  };

  /// The first call that both histories hold with different signatures.
  [[nodiscard]] std::optional<Difference> first_difference(const History& other) const;

 private:
  std::uint64_t calls_ = 0;
  std::array<CollectiveHeader, 64> recent_{};
};

const char* name_of(detail::Collective what);

/// Whether it ends on no rank before all have called it.
bool needs_all_ranks(detail::Collective what);

/// Such as "allreduce of 8 float32 with sum".
std::string describe(const Signature& signature);

}  // namespace halyard::collective

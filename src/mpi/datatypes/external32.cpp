#include "mpi/datatypes/external32.hpp"

#include <boost/endian/conversion.hpp>
#include <cstring>
#include <limits>

namespace halyard::mpi {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Converts `count` numbers that follow each other.
using NumberConverter = void (*)(const std::byte* from, std::byte* to, MPI_Count count);

template <class Number>
Number number_at(const std::byte* first, MPI_Count index) {
  Number number{};
  std::memcpy(&number, first + (index * sizeof number), sizeof number);
  return number;
}

template <class Number>
void set_number_at(std::byte* first, MPI_Count index, Number number) {
  std::memcpy(first + (index * sizeof number), &number, sizeof number);
}

using boost::endian::endian_reverse;

template <class Word>
void reverse_words(const std::byte* from, std::byte* to, MPI_Count count) {
  for (MPI_Count i = 0; i < count; ++i)
    set_number_at(to, i, endian_reverse(number_at<Word>(from, i)));
}

void reverse_quads(const std::byte* from, std::byte* to, MPI_Count count) {
  for (; count != 0; --count, from += 16, to += 16) std::reverse_copy(from, from + 16, to);
}

template <class Wide, class Narrow>
void narrow_integers(const std::byte* from, std::byte* to, MPI_Count count) {
  for (MPI_Count i = 0; i < count; ++i) {
    const auto value = number_at<Wide>(from, i);
    if (!std::in_range<Narrow>(value))
      fail(MPI_ERR_CONVERSION, value, " does not fit external32's ", sizeof(Narrow), " bytes");
    set_number_at(to, i, endian_reverse(static_cast<Narrow>(value)));
  }
}

template <class Wide, class Narrow>
void widen_integers(const std::byte* from, std::byte* to, MPI_Count count) {
  for (MPI_Count i = 0; i < count; ++i)
    set_number_at<Wide>(to, i, endian_reverse(number_at<Narrow>(from, i)));
}

// x87's extended format has the sign and the exponent of IEEE's quadruple one. It stores the
// leading one, and 63 of the 112 bits of the fraction. Integer arithmetic cannot raise a program's
// traps.
constexpr std::uint64_t kLeadingOne = std::uint64_t{1} << 63U;

void extended_to_quads(const std::byte* from, std::byte* to, MPI_Count count) {
  for (; count != 0; --count, from += 16, to += 16) {
    const std::uint64_t fraction = number_at<std::uint64_t>(from, 0) << 1U;
    const std::uint64_t head = number_at<std::uint16_t>(from, 4);
    set_number_at(to, 0, endian_reverse((head << 48U) | (fraction >> 16U)));
    set_number_at(to, 1, endian_reverse(fraction << 48U));
  }
}

void quads_to_extended(const std::byte* from, std::byte* to, MPI_Count count) {
  constexpr std::uint64_t exponent = 0x7fff;
  for (; count != 0; --count, from += 16, to += 16) {
    const std::uint64_t high = endian_reverse(number_at<std::uint64_t>(from, 0));
    const std::uint64_t low = endian_reverse(number_at<std::uint64_t>(from, 1));
    std::uint64_t head = high >> 48U;
    std::uint64_t fraction = ((high << 16U) >> 1U) | (low >> 49U);
    const std::uint64_t dropped = low << 15U;
    if ((head & exponent) == exponent) {
      if (dropped != 0) fraction |= kLeadingOne >> 1U;    // A NaN must not become infinity.
    } else if (dropped + (fraction % 2) > kLeadingOne) {  // To the nearest, and a tie to even.
      head += ++fraction >> 63U;
    }
    set_number_at(to, 0, (head & exponent) == 0 ? fraction : fraction | kLeadingOne);
    set_number_at(to, 1, head);
  }
}

/// How a basic type is converted.
struct ExternalCoding {
  /// Of the whole type, in external32.
  MPI_Count size;
  /// Two for a complex type.
  MPI_Count numbers;
  NumberConverter encode;
  NumberConverter decode;
};

template <class Wide, class Narrow>
constexpr ExternalCoding kNarrowed{sizeof(Narrow), 1, narrow_integers<Wide, Narrow>,
                                   widen_integers<Wide, Narrow>};

ExternalCoding coding_of(const Datatype& basic) {
  MPI_Datatype handle = basic.predefined;
  if (handle == MPI_LONG) return kNarrowed<long, std::int32_t>;
  if (handle == MPI_UNSIGNED_LONG) return kNarrowed<unsigned long, std::uint32_t>;
  if (handle == MPI_WCHAR) return kNarrowed<std::uint32_t, std::uint16_t>;
  // Each number is aligned to its size, so only a complex type is larger than its alignment.
  const MPI_Count numbers = basic.size / basic.alignment;
  if (std::numeric_limits<long double>::digits == 64 &&
      (handle == MPI_LONG_DOUBLE || handle == MPI_C_LONG_DOUBLE_COMPLEX ||
       handle == MPI_CXX_LONG_DOUBLE_COMPLEX))
    return {basic.size, numbers, extended_to_quads, quads_to_extended};
  constexpr std::array<NumberConverter, 5> by_width{
      reverse_words<std::uint8_t>, reverse_words<std::uint16_t>, reverse_words<std::uint32_t>,
      reverse_words<std::uint64_t>, reverse_quads};
  const NumberConverter reverse =
      by_width.at(std::countr_zero(static_cast<std::size_t>(basic.alignment)));
  return {basic.size, numbers, reverse, reverse};
}

/// Calls `visit(basic, count)` in the order of packing, for as long as that returns true.
bool for_each_basic(const Datatype& type, MPI_Count count, auto& visit) {
  if (type.size == 0) return true;
  if (type.blocks.empty()) return visit(type, count);
  const auto visit_blocks = [&](const Blocks& some, MPI_Count repeats) -> bool {
    return for_each_basic(*some.type, repeats * some.count * some.length, visit);
  };
  if (type.blocks.size() == 1) return visit_blocks(type.blocks.front(), count);
  for (; count != 0; --count) {
    for (const Blocks& some : type.blocks) {
      if (!visit_blocks(some, 1)) return false;
    }
  }
  return true;
}

}  // namespace

MPI_Count external32_size_of(const Datatype& basic) { return coding_of(basic).size; }

void to_external32(const Data& data, std::span<std::byte> external) {
  Buffer packed{MemoryKind::host, static_cast<std::size_t>(data.size())};
  data.pack(packed);
  const std::byte* from = packed.as_span().data();
  const auto visit = [&](const Datatype& basic, MPI_Count count) {
    const ExternalCoding coding = coding_of(basic);
    coding.encode(from, external.data(), count * coding.numbers);
    from += count * basic.size;
    external = external.subspan(count * coding.size);
    return true;
  };
  for_each_basic(*data.type, data.count, visit);
}

void from_external32(std::span<const std::byte> external, const Data& data) {
  Buffer packed{MemoryKind::host, static_cast<std::size_t>(data.size())};
  std::size_t filled = 0;
  const auto visit = [&](const Datatype& basic, MPI_Count wanted) {
    const ExternalCoding coding = coding_of(basic);
    const MPI_Count count = std::min<MPI_Count>(wanted, std::ssize(external) / coding.size);
    coding.decode(external.data(), packed.as_span().data() + filled, count * coding.numbers);
    filled += count * basic.size;
    external = external.subspan(count * coding.size);
    return count == wanted;
  };
  for_each_basic(*data.type, data.count, visit);
  data.unpack(packed.subview(0, filled));
}

}  // namespace halyard::mpi

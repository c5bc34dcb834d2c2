#include "collective/reducer.hpp"

#include <array>
#include <type_traits>

#include "collective/combine.hpp"
#include "core/text.hpp"
#include "memory/copy.hpp"

namespace halyard::collective {
namespace {

template <Operator op, class T>
[[gnu::always_inline]] inline void combine_all(void* out, const void* left, const void* right,
                                               std::size_t count) {
  // `out` equals an operand or is disjoint from it. The compiler's alias check rejects the former.
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 1
#endif
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] =
        combine<op>(static_cast<const T*>(left)[i], static_cast<const T*>(right)[i]);
  }
}

template <Operator op, class T>
void plain_kernel(const void* /*function*/, void* out, const void* left, const void* right,
                  std::size_t count) {
  combine_all<op, T>(out, left, right, count);
}

#ifdef __x86_64__
// Without FMA, which would round differently from hosts that lack it.
template <Operator op, class T>
[[gnu::target("avx2,prfchw")]] void avx2_kernel(const void* /*function*/, void* out,
                                                const void* left, const void* right,
                                                std::size_t count) {
  if (count == 1) return combine_all<op, T>(out, left, right, 1);  // The commonest case.
  constexpr std::size_t line = 64 / sizeof(T);
  constexpr std::size_t ahead = 16 * line;
  auto* to = static_cast<T*>(out);
  const auto* first = static_cast<const T*>(left);
  const auto* second = static_cast<const T*>(right);
  std::size_t done = 0;
  const bool prefetches = count > ahead && !has_core_groups();  // It slows AMD's cores by 10%.
  for (; prefetches && count - done > ahead; done += line) {
    __builtin_prefetch(to + done + ahead, 1);
    __builtin_prefetch(first + done + ahead);
    __builtin_prefetch(second + done + ahead);
    combine_all<op, T>(to + done, first + done, second + done, line);
  }
  combine_all<op, T>(to + done, first + done, second + done, count - done);
}
#endif

template <Operator op, class T>
detail::Kernel kernel() {
#ifdef __x86_64__
  if constexpr (kIsReal<T>) {
    if (__builtin_cpu_supports("avx2")) return avx2_kernel<op, T>;
  }
#endif
  return plain_kernel<op, T>;
}

template <class T, Operator... ops>
detail::Kernel among(Operator wanted) {
  detail::Kernel found = nullptr;
  ((found = wanted == ops ? kernel<ops, T>() : found), ...);
  return found;
}

template <class T>
detail::Kernel for_scalar(Operator op, bool located) {
  using enum Operator;
  if constexpr (kIsReal<T>) {
    if (located) return among<Located<T>, minloc, maxloc>(op);
    if (op == min || op == max) return among<T, min, max>(op);
  }
  if constexpr (std::integral<T>) {
    // The bits of these results are the same with or without a sign.
    return among<std::make_unsigned_t<T>, sum, product, logical_and, logical_or, logical_xor,
                 bit_and, bit_or, bit_xor>(op);
  } else {
    return located ? nullptr : among<T, sum, product>(op);
  }
}

detail::Kernel for_bool(Operator op, bool located) {
  return op == Operator::sum ? nullptr : for_scalar<std::uint8_t>(op, located);
}

detail::Kernel for_byte(Operator op, bool located) {
  using enum Operator;
  return located ? nullptr : among<std::uint8_t, bit_and, bit_or, bit_xor>(op);
}

struct ScalarInfo {
  const char* name;
  std::uint32_t size;
  std::uint32_t located_size;
  detail::Kernel (*find)(Operator, bool);
};

template <class T>
constexpr ScalarInfo info(const char* name) {
  return {name, sizeof(T), sizeof(Located<T>), for_scalar<T>};
}

// In the order of `Scalar`, from `byte` on.
constexpr std::array kScalars{ScalarInfo{"bytes", 1, 0, for_byte},
                              ScalarInfo{"bool", 1, sizeof(Located<bool>), for_bool},
                              info<std::int8_t>("int8"),
                              info<std::int16_t>("int16"),
                              info<std::int32_t>("int32"),
                              info<std::int64_t>("int64"),
                              info<std::uint8_t>("uint8"),
                              info<std::uint16_t>("uint16"),
                              info<std::uint32_t>("uint32"),
                              info<std::uint64_t>("uint64"),
                              info<Float16>("float16"),
                              info<BFloat16>("bfloat16"),
                              info<float>("float32"),
                              info<double>("float64"),
                              info<std::complex<float>>("complex64"),
                              info<std::complex<double>>("complex128")};

const ScalarInfo* info_of(Scalar scalar) {
  const std::size_t index = static_cast<std::size_t>(scalar) - 1;
  return index < kScalars.size() ? &kScalars[index] : nullptr;
}

constexpr std::size_t kOperators = static_cast<std::size_t>(Operator::maxloc) + 1;

// Indexed by scalar, by whether it is located, and by operator.
const auto kKernels = []() noexcept {
#ifdef __x86_64__
  __builtin_cpu_init();
#endif
  std::array<std::array<std::array<detail::Kernel, kOperators>, 2>, kScalars.size()> all{};
  for (std::size_t scalar = 0; scalar < all.size(); ++scalar) {
    for (std::size_t op = 0; op < kOperators; ++op) {
      for (const bool located : {false, true})
        all[scalar][located ? 1 : 0][op] =
            kScalars[scalar].find(static_cast<Operator>(op), located);
    }
  }
  return all;
}();

}  // namespace

detail::Kernel Reducer::built_in_kernel(Operator op, ElementType type) {
  const ScalarInfo* scalar = info_of(type.scalar);
  const auto index = static_cast<std::size_t>(op);
  if (scalar == nullptr || index >= kOperators ||
      type.size != (type.located ? scalar->located_size : scalar->size))
    return nullptr;
  return kKernels[static_cast<std::size_t>(type.scalar) - 1][type.located ? 1 : 0][index];
}

Reduction Reducer::reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                                ElementType type, Commutative commutative) {
  Reduction reduction{Operator{}};
  reduction.commutative_ = commutative == Commutative::yes;
  reduction.type_ = type;
  reduction.kernel_ = kernel;
  reduction.function_ = std::move(function);
  return reduction;
}

std::string Reducer::name_of(std::uint8_t code) {
  constexpr std::array names{"sum",         "product",    "min",         "max",
                             "logical_and", "logical_or", "logical_xor", "bit_and",
                             "bit_or",      "bit_xor",    "minloc",      "maxloc"};
  if (code < names.size()) return names[code];
  return code == kCommutativeFunction ? "a commutative function" : "a function";
}

std::string name_of(ElementType type) {
  const ScalarInfo* scalar = info_of(type.scalar);
  if (scalar == nullptr) return concat("elements of ", type.size, " bytes");
  return concat(type.located ? "located " : "", scalar->name);
}

}  // namespace halyard::collective

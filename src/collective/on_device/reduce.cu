#include "collective/combine.hpp"

namespace halyard::collective {
namespace {

/// std::complex does not run on a device. Unlike it, this does not recover infinities from NaNs.
template <class T>
struct Complex {
  T real;
  T imaginary;

  constexpr Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  constexpr Complex operator*(Complex other) const {
    return {(real * other.real) - (imaginary * other.imaginary),
            (real * other.imaginary) + (imaginary * other.real)};
  }
};

struct Arrays {
  void* out;
  const void* left;
  const void* right;
  std::size_t count;
};

template <Operator op, class T>
__device__ void combine_all(const Arrays& arrays) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < arrays.count;
       i += threads) {
    static_cast<T*>(arrays.out)[i] =
        combine<op>(static_cast<const T*>(arrays.left)[i], static_cast<const T*>(arrays.right)[i]);
  }
}

template <class T, Operator... ops>
__device__ void among(const Arrays& arrays, Operator wanted) {
  ((wanted == ops ? combine_all<ops, T>(arrays) : void()), ...);
}

template <class T>
__device__ void on_reals(const Arrays& arrays, Operator op) {
  among<Located<T>, Operator::minloc, Operator::maxloc>(arrays, op);
  among<T, Operator::min, Operator::max>(arrays, op);
  if constexpr (std::integral<T>) {
    among<std::make_unsigned_t<T>, Operator::sum, Operator::product, Operator::logical_and,
          Operator::logical_or, Operator::logical_xor, Operator::bit_and, Operator::bit_or,
          Operator::bit_xor>(arrays, op);
  } else {
    among<T, Operator::sum, Operator::product>(arrays, op);
  }
}

__device__ void on_any(const Arrays& arrays, Scalar scalar, Operator op) {
  switch (scalar) {
    case Scalar::byte:
    case Scalar::boolean:
    case Scalar::uint8:
      return on_reals<std::uint8_t>(arrays, op);
    case Scalar::uint16:
      return on_reals<std::uint16_t>(arrays, op);
    case Scalar::uint32:
      return on_reals<std::uint32_t>(arrays, op);
    case Scalar::uint64:
      return on_reals<std::uint64_t>(arrays, op);
    case Scalar::int8:
      return on_reals<std::int8_t>(arrays, op);
    case Scalar::int16:
      return on_reals<std::int16_t>(arrays, op);
    case Scalar::int32:
      return on_reals<std::int32_t>(arrays, op);
    case Scalar::int64:
      return on_reals<std::int64_t>(arrays, op);
    case Scalar::float16:
      return on_reals<Float16>(arrays, op);
    case Scalar::bfloat16:
      return on_reals<BFloat16>(arrays, op);
    case Scalar::float32:
      return on_reals<float>(arrays, op);
    case Scalar::float64:
      return on_reals<double>(arrays, op);
    case Scalar::complex64:
      return among<Complex<float>, Operator::sum, Operator::product>(arrays, op);
    case Scalar::complex128:
      return among<Complex<double>, Operator::sum, Operator::product>(arrays, op);
    case Scalar::other:
      return;
  }
}

}  // namespace
}  // namespace halyard::collective

/// Sets `out[i] = left[i] op right[i]`, for an operator that `Reducer` accepts for the scalar.
extern "C" __global__ void halyard_reduce(void* out, const void* left, const void* right,
                                          std::size_t count, halyard::Scalar scalar,
                                          halyard::Operator op) {
  halyard::collective::on_any({out, left, right, count}, scalar, op);
}

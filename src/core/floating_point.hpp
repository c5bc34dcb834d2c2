#pragma once

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace halyard {

/// Masks this thread's floating-point traps, and then restores the mask, rounding mode and flags.
class MaskedTraps {
 public:
  MaskedTraps() {
    std::feholdexcept(&programs_);
    std::fesetround(FE_TONEAREST);
  }
  MaskedTraps(const MaskedTraps&) = delete;
  MaskedTraps& operator=(const MaskedTraps&) = delete;
  ~MaskedTraps() { std::fesetenv(&programs_); }

 private:
  std::fenv_t programs_{};
};

#ifdef __x86_64__

/// Like `MaskedTraps`, but takes only a few cycles. It does not cover `long double` arithmetic.
class QuicklyMaskedTraps {
 public:
  QuicklyMaskedTraps() {
    if ((programs_ & _MM_MASK_MASK) != _MM_MASK_MASK) _mm_setcsr(programs_ | _MM_MASK_MASK);
  }
  QuicklyMaskedTraps(const QuicklyMaskedTraps&) = delete;
  QuicklyMaskedTraps& operator=(const QuicklyMaskedTraps&) = delete;
  ~QuicklyMaskedTraps() {
    if (_mm_getcsr() != programs_) _mm_setcsr(programs_);
  }

 private:
  unsigned programs_ = _mm_getcsr();
};

#else

using QuicklyMaskedTraps = MaskedTraps;

#endif

}  // namespace halyard

// exp, tanh and erf with no branches and no calls, so that a processor's compiler vectorises the
// loops around them. Each is within a few units in the last place, and passes a NaN on.
//
// For doubles the target has defined devhal_bits and devhal_double.

/// e^r - 1, for |r| up to ln(2) / 2. The float form is a Chebyshev fit, the other Taylor's series.
DEVHAL_FUNCTION float devhal_near_zero(float r) {
  const float high = (1.39262326e-3f * r + 8.36317853e-3f) * r + 4.16665542e-2f;
  return ((high * r + 0.16666577f) * r + 0.5f) * (r * r) + r;
}

/// Defines exp and tanh, which both write x as n ln(2) + r. Adding `shifter` rounds x / ln(2) to n,
/// and leaves n plus two exponent biases in the low bits. 2^n comes as two factors, so that results
/// near overflow and subnormal ones are right. Multiples of `ln2_high` are exact. Beyond `low`
/// and `high`, exp is 0 or infinity.
#define DEVHAL_EXPONENTIALS(T, Bits, from_bits, digits, shifter, ln2_high, ln2_low, low, high)    \
  DEVHAL_FUNCTION T devhal_split(T x, T* first, T* second) {                                      \
    const T shifted = x * (T)DEVHAL_LITERAL(1.4426950408889634) + shifter, n = shifted - shifter; \
    const Bits both = devhal_bits(shifted), part = both >> 1;                                     \
    *first = from_bits(part << digits);                                                           \
    *second = from_bits((both - part) << digits);                                                 \
    return devhal_near_zero(x - n * ln2_high - n * ln2_low);                                      \
  }                                                                                               \
  DEVHAL_FUNCTION T devhal_exp(T x) {                                                             \
    T first, second;                                                                              \
    const T rest = devhal_split(x, &first, &second), result = (rest * first + first) * second;    \
    /* With a mask, as two selections in a row would become a tangle of them. */                  \
    return from_bits(devhal_bits(x > high ? (T)INFINITY : result) & ((Bits)(x < low) - 1));       \
  }                                                                                               \
  DEVHAL_FUNCTION T devhal_tanh(T x) {                                                            \
    T first, second;                                                                              \
    const T size = fabs(x), rest = devhal_split(2 * size, &first, &second);                       \
    const T scale = first * second, less_one = rest * scale + (scale - 1);                        \
    return copysign(size > 20 ? 1 : less_one / (less_one + 2), x);                                \
  }

#define DEVHAL_LITERAL(number) number##f
DEVHAL_EXPONENTIALS(float, uint32, devhal_float, 23, (0x1.8p23f + 254), 0x1.62e4p-1f,
                    0x1.7f7d1cp-20f, -104, 89)
#undef DEVHAL_LITERAL

/// A rational fit, up to where a float's erf is 1.
DEVHAL_FUNCTION float devhal_erf(float x) {
  const float size = fabs(x), s = x * x;
  const float p = (2.04602408e-6f * s + 2.84844392e-4f) * s + 3.77258153e-3f;
  const float q = (3.80477849e-5f * s + 1.16386566e-3f) * s + 1.49832609e-2f;
  const float ratio = size * (((p * s + 5.27693962e-2f) * s + 0.190594468f) * s + 1.12837915f) /
                      (((q * s + 0.114183019f) * s + 0.502242679f) * s + 1);
  return copysign((size > 3.92f) | (ratio > 1) ? 1 : ratio, x);
}

#ifndef DEVHAL_LACKS_DOUBLE
DEVHAL_FUNCTION double devhal_near_zero(double r) {
  double p = ((r * (1 / 6227020800.0) + 1 / 479001600.0) * r + 1 / 39916800.0) * r + 1 / 3628800.0;
  p = (((p * r + 1 / 362880.0) * r + 1 / 40320.0) * r + 1 / 5040.0) * r + 1 / 720.0;
  p = (((p * r + 1 / 120.0) * r + 1 / 24.0) * r + 1 / 6.0) * r + 0.5;
  return p * (r * r) + r;
}

#define DEVHAL_LITERAL(number) number
DEVHAL_EXPONENTIALS(double, uint64, devhal_double, 52, (0x1.8p52 + 2046), 0x1.62e42feep-1,
                    0x1.a39ef35793c76p-33, -746, 710)

/// Chebyshev fits: of erf(x) / x below 1, and from there to 6 of (1 - erf(x)) exp(x x).
DEVHAL_FUNCTION double devhal_erf(double x) {
  const double size = fabs(x) > 6 ? 6 : fabs(x), s = size * size, t = (size - 2.5) / (size + 2.5);
  double p = (-7.795898827002142e-10 * s + 1.3720064546777686e-8) * s - 1.6208483801871705e-7;
  p = ((p * s + 1.6447424703317362e-6) * s - 1.492473690741966e-5) * s + 1.2055294904839707e-4;
  p = ((p * s - 8.548325975389692e-4) * s + 5.2239776071164225e-3) * s - 2.686617064323777e-2;
  p = ((p * s + 0.11283791670945006) * s - 0.37612638903183543) * s + 1.1283791670955126;
  double q = (8.134380709229634e-8 * t - 1.562525850774316e-6) * t - 2.2842173094341345e-6;
  q = ((q * t + 7.484801178526281e-6) * t + 1.8609712314617464e-5) * t - 3.4172229273553035e-5;
  q = ((q * t - 1.2887649615317198e-4) * t + 2.2837955896605415e-4) * t + 8.759154019168855e-4;
  q = ((q * t - 2.642365927759658e-3) * t - 3.9937011641469865e-3) * t + 3.99225390747838e-2;
  q = ((q * t - 0.12503305237885554) * t + 0.251713193217456) * t - 0.3717367339489732;
  q = q * t + 0.21080636406114356;
  return copysign(size < 1 ? size * p : 1 - q * devhal_exp(-s), x);
}
#endif

// The CPU's own body for the attention kernel of bert_kernels.py, which puts this text in its
// header.
//
// Each lane of a vector has a query of its own, so no sum runs across lanes and no key needs a
// mask.

using Index = __INT64_TYPE__;

#if defined(__AVX512F__)
constexpr Index kLanes = 16;
#elif defined(__AVX__)
constexpr Index kLanes = 8;
#else
constexpr Index kLanes = 4;
#endif
using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
using Bits [[gnu::vector_size(kLanes * sizeof(float))]] = unsigned;

/// The vectors that are summed at once: enough to keep the multipliers busy.
constexpr Index kRows = 8;
/// The keys whose scores are held at once.
constexpr Index kKeys = 8 * kRows;

constexpr Index lesser_of(Index a, Index b) { return a < b ? a : b; }

/// 2 to the power of x, for x <= 0. It stops at 2^-60, since subnormal numbers are slow.
inline Vector power_of_two(Vector x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Leaves the biased exponent in the low bits.
  const Vector least = Vector{} - 60;
  x = x < least ? least : x;
  const Vector rounded = x + kRounder, f = x - (rounded - kRounder);
  const auto whole = __builtin_bit_cast(Vector, __builtin_bit_cast(Bits, rounded) << 23);
  const Vector high = (1.32764874e-3F * f + 9.67554672e-3F) * f + 5.55071328e-2F;
  return whole * (((high * f + 0.240221196F) * f + 0.693146967F) * f + 1.00000007F);
}

/// For each r below `kCount`, adds the sum over t of `a[r * kDown + t * kAlong] * b[t]` to
/// `out[r]`.
template <Index kCount, Index kDown, Index kAlong>
void add_products(Vector* out, const float* a, const Vector* b, Index depth) {
  Vector totals[kCount];
  for (Index r = 0; r < kCount; ++r) totals[r] = out[r];
#pragma GCC unroll 1
  for (Index t = 0; t < depth; ++t, a += kAlong) {
#pragma GCC unroll 8
    for (Index r = 0; r < kCount; ++r) totals[r] += a[r * kDown] * b[t];
  }
  for (Index r = 0; r < kCount; ++r) out[r] = totals[r];
}

/// `add_products` for any number of rows.
template <Index kDown, Index kAlong, Index kCount = kRows>
void multiply(Vector* out, Index rows, const float* a, const Vector* b, Index depth) {
  for (; rows >= kCount; rows -= kCount, out += kCount, a += kCount * kDown) {
    add_products<kCount, kDown, kAlong>(out, a, b, depth);
  }
  if constexpr (kCount > 1) multiply<kDown, kAlong, kCount / 2>(out, rows, a, b, depth);
}

/// Gives each lane's weighted mean of the values. The queries are scaled for a softmax in base 2.
template <Index kWidth, Index kSize>
void weigh_values(Vector* means, const Vector* queries, const float* qkv, Index length) {
  Vector top = Vector{} - __builtin_inff(), total = {}, scores[kKeys];
  for (Index p = 0; p < kSize; ++p) means[p] = Vector{};
  for (Index first = 0; first < length; first += kKeys) {
    const Index count = lesser_of(length - first, kKeys);
    const float* keys = qkv + (3 * first + 1) * kWidth;
    for (Index j = 0; j < count; ++j) scores[j] = Vector{};
    multiply<3 * kWidth, 1>(scores, count, keys, queries, kSize);
    const Vector earlier = top;
    for (Index j = 0; j < count; ++j) top = scores[j] > top ? scores[j] : top;
    const Vector keep = power_of_two(earlier - top);
    total *= keep;
    for (Index p = 0; p < kSize; ++p) means[p] *= keep;
    for (Index j = 0; j < count; ++j) {
      scores[j] = power_of_two(scores[j] - top);
      total += scores[j];
    }
    multiply<1, 3 * kWidth>(means, kSize, keys + kWidth, scores, count);
  }
  const Vector factor = 1 / total;
  for (Index p = 0; p < kSize; ++p) means[p] *= factor;
}

/// One head of one request. Each pointer is to that head's first element.
template <Index kWidth, Index kSize>
void attend_head(const float* qkv, const float* bias, float* out, Index length) {
  const float scale = 1.44269504F / __builtin_sqrtf(kSize);
  for (Index first = 0; first < length; first += kLanes) {
    const Index count = lesser_of(length - first, kLanes);
    Vector queries[kSize] = {}, means[kSize];
    for (Index i = 0; i < count; ++i) {
      for (Index p = 0; p < kSize; ++p) queries[p][i] = qkv[3 * (first + i) * kWidth + p];
    }
    // The next head's part of these rows arrives while this one computes.
    for (Index row = 3 * first; row < 3 * (first + count); ++row) {
      for (Index p = kSize; p < 2 * kSize; p += 16)
        __builtin_prefetch(qkv + row * kWidth + p, 0, 2);
    }
    for (Index p = 0; p < kSize; ++p) queries[p] = (queries[p] + bias[p]) * scale;
    weigh_values<kWidth, kSize>(means, queries, qkv, length);
    for (Index p = 0; p < kSize; ++p) means[p] += bias[2 * kWidth + p];
    for (Index i = 0; i < count; ++i) {
      for (Index p = 0; p < kSize; ++p) out[(first + i) * kWidth + p] = means[p][i];
    }
  }
}

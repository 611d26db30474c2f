// What a BERT encoder needs besides matrix products. These know nothing of devhal: each gets the
// addresses of the tensors that it reads, then of those that it writes, then plain numbers.
//
// A batch is packed: its sequences' tokens follow each other, one row each, with no padding.
// Sequence s has the rows from starts[s] to starts[s + 1].

#include <cstdint>
#include <cstring>

namespace {

using Index = std::int64_t;

#if defined(__AVX512F__)
constexpr Index kLanes = 16;
#elif defined(__AVX__)
constexpr Index kLanes = 8;
#else
constexpr Index kLanes = 4;
#endif
using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;

/// The vectors that attention sums at once: enough to keep the multipliers busy.
constexpr Index kRows = 8;

constexpr Index padded(Index count) { return (count + kRows - 1) / kRows * kRows; }

/// 2 to the power of x, for x <= 0. It stops at 2^-60, since subnormal numbers are slow.
inline float power_of_two(float x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Leaves the biased exponent in the low bits.
  x = x < -60 ? -60 : x;
  const float rounded = x + kRounder, f = x - (rounded - kRounder);
  const auto whole = __builtin_bit_cast(float, __builtin_bit_cast(std::uint32_t, rounded) << 23);
  const float high = (1.32764874e-3F * f + 9.67554672e-3F) * f + 5.55071328e-2F;
  return whole * (((high * f + 0.240221196F) * f + 0.693146967F) * f + 1.00000007F);
}

/// Within 1e-6 of the exact GELU. The polynomial is a fit to log2 of the normal tail beyond t.
inline float gelu(float x) {
  const float size = __builtin_fabsf(x), t = size > 8 ? 8 : size;
  const float high = (-4.87612664e-4F * t + 7.19428598e-3F) * t - 5.21314603e-2F;
  const float tail = power_of_two(((high * t - 0.459620256F) * t - 1.1509822F) * t - 1.0000051F);
  return (x < 0 ? 0 : x) - t * tail;
}

/// The layer norm of the sum of three rows. `out` may be one of them.
void norm_of_sum(float* out, const float* a, const float* b, const float* c, const float* scale,
                 const float* shift, Index width, float epsilon) {
  float total = 0, squares = 0;
#pragma omp simd reduction(+ : total)
  for (Index i = 0; i < width; ++i) {
    out[i] = a[i] + b[i] + c[i];
    total += out[i];
  }
  const float mean = total / static_cast<float>(width);
#pragma omp simd reduction(+ : squares)
  for (Index i = 0; i < width; ++i) squares += (out[i] - mean) * (out[i] - mean);
  const float factor = 1 / __builtin_sqrtf(squares / static_cast<float>(width) + epsilon);
#pragma omp simd
  for (Index i = 0; i < width; ++i) out[i] = (out[i] - mean) * factor * scale[i] + shift[i];
}

/// `out[r]` is the sum over t of `a[r * down + t * along] * b[t]`. `rows` is padded.
void combine(Vector* out, Index rows, const float* a, Index down, Index along, const Vector* b,
             Index depth) {
  for (Index first = 0; first < rows; first += kRows) {
    Vector totals[kRows] = {};
    const float* column = a + first * down;
    for (Index t = 0; t < depth; ++t, column += along) {
#pragma GCC unroll 8
      for (Index r = 0; r < kRows; ++r) totals[r] += column[r * down] * b[t];
    }
#pragma GCC unroll 8
    for (Index r = 0; r < kRows; ++r) out[first + r] = totals[r];
  }
}

/// Turns each lane's scores, in base 2, into weights, and returns their totals.
Vector softmax(Vector* scores, Index count) {
  Vector most = scores[0], total = {};
  for (Index j = 1; j < count; ++j) most = scores[j] > most ? scores[j] : most;
  for (Index j = 0; j < count; ++j) {
    auto* lanes = reinterpret_cast<float*>(scores + j);
    scores[j] -= most;
#pragma omp simd
    for (Index i = 0; i < kLanes; ++i) lanes[i] = power_of_two(lanes[i]);
    total += scores[j];
  }
  return total;
}

/// One head of one sequence. Each lane has a query of its own, so no sum runs across lanes, and no
/// key needs a mask. The key's bias cancels in the softmax, and the value's passes through it.
void attend_head(const float* qkv, const float* bias, float* out, float* scratch, Index length,
                 Index width, Index size) {
  const Index stride = padded(size), rows = padded(length);
  auto* queries = reinterpret_cast<Vector*>(scratch);
  Vector* scores = queries + stride;
  auto* keys = reinterpret_cast<float*>(scores + rows);
  float* values = keys + rows * stride;
  if (stride != size) std::memset(keys, 0, 2 * rows * stride * sizeof(float));
  std::memset(keys + length * stride, 0, (rows - length) * stride * sizeof(float));
  for (Index j = 0; j < length; ++j) {
    const float* row = qkv + j * 3 * width;
#pragma omp simd
    for (Index p = 0; p < size; ++p) {
      keys[j * stride + p] = row[width + p];
      values[j * stride + p] = row[2 * width + p];
    }
  }

  const float scale = 1.44269504F / __builtin_sqrtf(static_cast<float>(size));
  for (Index first = 0; first < length; first += kLanes) {
    const Index count = length - first < kLanes ? length - first : kLanes;
    for (Index p = 0; p < size; ++p) queries[p] = Vector{};
    for (Index i = 0; i < count; ++i) {
      for (Index p = 0; p < size; ++p) scratch[p * kLanes + i] = qkv[(first + i) * 3 * width + p];
    }
    // The next head's part of these rows arrives while this one computes.
    for (Index row = 3 * first; row < 3 * (first + count); ++row) {
      for (Index p = size; p < 2 * size; p += 16) __builtin_prefetch(qkv + row * width + p, 0, 2);
    }
    for (Index p = 0; p < size; ++p) queries[p] = (queries[p] + bias[p]) * scale;
    combine(scores, rows, keys, stride, 1, queries, size);
    const Vector factor = 1 / softmax(scores, length);
    Vector* results = queries;
    combine(results, stride, values, 1, stride, scores, length);
    for (Index p = 0; p < size; ++p) results[p] = results[p] * factor + bias[2 * width + p];
    for (Index i = 0; i < count; ++i) {
      for (Index p = 0; p < size; ++p) out[(first + i) * width + p] = scratch[p * kLanes + i];
    }
  }
}

}  // namespace

extern "C" {

/// Fails with 1 for a token that has no row in `words`, and with 2 for a sequence that is too long.
int embed(const std::int32_t* ids, const std::int32_t* starts, const float* words,
          const float* places, const float* segment, const float* scale, const float* shift,
          float* out, Index sequences, Index width, Index vocabulary, Index positions,
          float epsilon) {
  for (Index s = 0; s < sequences; ++s) {
    if (starts[s + 1] - starts[s] > positions) return 2;
    for (Index t = starts[s]; t < starts[s + 1]; ++t) {
      if (ids[t] < 0 || ids[t] >= vocabulary) return 1;
      norm_of_sum(out + t * width, words + ids[t] * width, places + (t - starts[s]) * width,
                  segment, scale, shift, width, epsilon);
    }
  }
  return 0;
}

/// The floats of scratch that `attend` needs.
Index attend_scratch(Index longest, Index size) {
  return (padded(size) + padded(longest)) * kLanes + 2 * padded(longest) * padded(size);
}

/// A row of `qkv` is a token's query, key and value, before `bias`. `scratch` is 64-byte aligned.
void attend(const float* qkv, const float* bias, const std::int32_t* starts, float* out,
            float* scratch, Index sequences, Index width, Index heads) {
  const Index size = width / heads;
  for (Index s = 0; s < sequences; ++s) {
    for (Index at = 0; at < width; at += size) {
      attend_head(qkv + starts[s] * 3 * width + at, bias + at, out + starts[s] * width + at,
                  scratch, starts[s + 1] - starts[s], width, size);
    }
  }
}

/// x = layer_norm(x + y + bias)
void add_and_norm(const float* y, const float* bias, const float* scale, const float* shift,
                  float* x, Index rows, Index width, float epsilon) {
  for (Index t = 0; t < rows; ++t, x += width, y += width) {
    norm_of_sum(x, x, y, bias, scale, shift, width, epsilon);
  }
}

/// x = gelu(x + bias)
void add_and_gelu(const float* bias, float* x, Index rows, Index width) {
  for (Index t = 0; t < rows; ++t, x += width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) x[i] = gelu(x[i] + bias[i]);
  }
}

/// The mean of each sequence's rows, scaled to a length of 1.
void pool(const float* x, const std::int32_t* starts, float* out, Index sequences, Index width) {
  for (Index s = 0; s < sequences; ++s, out += width) {
    std::memset(out, 0, width * sizeof(float));
    for (Index t = starts[s]; t < starts[s + 1]; ++t) {
      for (Index i = 0; i < width; ++i) out[i] += x[t * width + i];
    }
    float squares = 1e-24F;
    for (Index i = 0; i < width; ++i) squares += out[i] * out[i];
    for (Index i = 0; i < width; ++i) out[i] /= __builtin_sqrtf(squares);
  }
}
}

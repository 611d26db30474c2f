"""What a BERT encoder needs besides matrix products, for any device.

A batch is packed: its requests' tokens follow each other, one row each, with no padding.
Request r has the rows from starts[r] to starts[r + 1].
"""

from __future__ import annotations

from pathlib import Path

from devhal import Kernel

# A group for each request. A token or a position that its table lacks gives NaN.
look_up = Kernel(
    """look_up(const int* ids, const int* starts, const float* words, const float* places,
               out float* x, out float* y, int64 width, int64 vocabulary, int64 positions)""",
    """
    for (int64 t = starts[i]; t < starts[i + 1]; ++t) {
      const int64 id = ids[t], place = t - starts[i];
      for_lanes(j, width) {
        x[t * width + j] = id >= 0 && id < vocabulary ? words[id * width + j] : NAN;
        y[t * width + j] = place < positions ? places[place * width + j] : NAN;
      }
    }
    """,
)

# x = layer_norm(x + y + bias), with a group for each row.
add_and_norm = Kernel(
    """add_and_norm(float* x, const float* y, const float* bias, const float* scale,
                    const float* shift, int64 width, float epsilon)""",
    """
    const int64 row = i * width;
    for_lanes(j, width) x[row + j] += y[row + j] + bias[j];
    const float mean = sum_over(j, width, x[row + j]) / width;
    const float squares = sum_over(j, width, (x[row + j] - mean) * (x[row + j] - mean));
    const float factor = rsqrt(squares / width + epsilon);
    for_lanes(j, width) x[row + j] = (x[row + j] - mean) * factor * scale[j] + shift[j];
    """,
)

# x = gelu(x + bias), with a group for each row.
add_and_gelu = Kernel(
    "add_and_gelu(float* x, const float* bias, int64 width)",
    """
    for_lanes(j, width) {
      const float sum = x[i * width + j] + bias[j];
      x[i * width + j] = 0.5f * sum * (1 + erf(sum * 0.70710678f));
    }
    """,
)

# The mean of each request's rows, scaled to a length of 1, with a group for each request.
pool = Kernel(
    "pool(const float* x, const int* starts, out float* y, int64 width)",
    """
    const int64 row = i * width;
    for_lanes(j, width) y[row + j] = 0;
    for (int64 t = starts[i]; t < starts[i + 1]; ++t) {
      for_lanes(j, width) y[row + j] += x[t * width + j];
    }
    const float factor = rsqrt(sum_over(j, width, y[row + j] * y[row + j]) + 1e-24f);
    for_lanes(j, width) y[row + j] *= factor;
    """,
)


def attention(width: int, heads: int) -> Kernel:
    """A kernel with a group for each head of each request, of any length.

    A row of `qkv` is a token's query, key and value, before `bias`. The key's bias cancels in the
    softmax, and the value's passes through it. The softmax takes one pass over the keys, and
    rescales its sums whenever the largest score grows.
    """
    sizes = f"enum {{ WIDTH = {width}, HEADS = {heads}, SIZE = WIDTH / HEADS }};"
    cpu_helpers = Path(__file__).with_name("kernels.cpp").read_text()
    return Kernel(
        "attend(const float* qkv, const float* bias, const int* starts, out float* y)",
        """
        const int64 first = starts[i / HEADS], end = starts[i / HEADS + 1], at = i % HEADS * SIZE;
        for_lanes(t, end - first) {
          const int64 row = (first + t) * WIDTH + at;
          float query[SIZE], sums[SIZE], top = -INFINITY, total = 0;
          for (int p = 0; p < SIZE; ++p) {
            query[p] = (qkv[3 * (first + t) * WIDTH + at + p] + bias[at + p]) * rsqrt((float)SIZE);
            sums[p] = 0;
          }
          for (int64 other = first; other < end; ++other) {
            const int64 key = (3 * other + 1) * WIDTH + at, value = key + WIDTH;
            const float score = sum_over(p, SIZE, query[p] * qkv[key + p]);
            const float lesser = exp(-fabs(score - top));
            const float keep = score > top ? lesser : 1, weight = score > top ? 1 : lesser;
            for (int p = 0; p < SIZE; ++p) sums[p] = sums[p] * keep + weight * qkv[value + p];
            total = total * keep + weight;
            top = max(top, score);
          }
          for (int p = 0; p < SIZE; ++p) y[row + p] = sums[p] / total + bias[2 * WIDTH + at + p];
        }
        """,
        header=f"{sizes}\n#ifdef DEVHAL_CPU\n{cpu_helpers}#endif\n",
        cpu="""
        const int64 first = starts[i / HEADS], end = starts[i / HEADS + 1], at = i % HEADS * SIZE;
        attend_head<WIDTH, SIZE>(qkv + 3 * first * WIDTH + at, bias + at, y + first * WIDTH + at,
                                 end - first);
        """,
    )

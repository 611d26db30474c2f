#pragma once

// What the host passes to the kernels. NVRTC has no standard library, so nothing is included.

namespace devhal::detail::cuda::kernels {

using Index = long long;

inline constexpr int kThreads = 256;   ///< In every block.
inline constexpr int kPackBytes = 16;  ///< The widest load.
inline constexpr int kUnroll = 2;      ///< Packs that a thread loads before it stores any.
inline constexpr int kTile = 16;       ///< A block's square of a matrix product.
inline constexpr int kMostAxes = 16;

/// Nested loops, outermost first, and how far each of two inputs moves per step, in elements.
struct Axes {
  int rank;
  Index extent[kMostAxes];
  Index stride[2][kMostAxes];
};

struct ElementwiseArguments {
  char* out;
  const char* in[2];  ///< Null for the immediate.
  unsigned long long immediate;
  Index count;
  Index packs;  ///< How many whole, aligned packs the output begins with.
  Axes axes;
};

/// A block sums `kThreads / lanes` outputs at a time, and `gridDim.y` blocks share each output.
struct SumArguments {
  char* out;
  const char* in;
  char* partials;  ///< With `gridDim.y` above 1: 8 bytes for each output and block.
  char* arrivals;  ///< Likewise: a counter for each block of a row of the grid, left at 0.
  Index outputs, k, n;
  Index packs;  ///< With n of 1: how many whole, aligned packs each row begins with.
  int lanes;    ///< The threads of a block that share an output: a power of two.
};

struct MatmulArguments {
  char* out;
  const char* in[2];
  Index m, n, k;
  Index tiles;  ///< Over all batches.
  bool transpose[2];
  Axes batch;
};

}  // namespace devhal::detail::cuda::kernels

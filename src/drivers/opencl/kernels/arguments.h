// What the host passes to each kernel after its three buffers. It is both C++ and OpenCL C.
// Positions and strides are in elements.

#ifndef DEVHAL_OPENCL_ARGUMENTS_H
#define DEVHAL_OPENCL_ARGUMENTS_H

#ifdef __cplusplus
#include <cstdint>
namespace devhal::detail::opencl {
using Index = std::int64_t;
#else
typedef long Index;
#endif

enum { kWalkAxes = 8 };

/// Nested loops, innermost first, and where each input starts.
struct Walk {
  Index start[2];
  Index axes;
  Index extent[kWalkAxes];
  Index stride[2 * kWalkAxes];  ///< In pairs. Mesa 22 gets the size of a nested array wrong.
};

/// Work is counted in units, and each work-group takes `span` of them in a row.
struct Share {
  Index units;
  Index span;
};

/// A unit is an element.
struct MapArguments {
  struct Share share;
  Index out;
  Index row;      ///< The extent of the last axis.
  Index step[2];  ///< Its strides, 0 or 1.
  Index immediate_input;
  Index immediate;  ///< One element's bits.
  struct Walk rows;
};

/// Sums (m, k, n) to (m, parts, n), in which each part has up to `part` terms.
struct SumArguments {
  struct Share share;
  Index out, in;
  Index k, n;
  Index parts, part;
};

struct MatmulArguments {
  struct Share share;
  Index out;
  Index m, n, k;
  Index a_stride[2], b_stride[2];  ///< To the next row, and to the next column.
  struct Walk batches;
};

#ifdef __cplusplus
}  // namespace devhal::detail::opencl
#endif
#endif

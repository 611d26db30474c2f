#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "devhal/export.h"
#include "devhal/ops.h"
#include "devhal/stream.h"

namespace devhal {

namespace detail {
class KernelState;
}

/// The rest of a kernel's source. A target's own body takes the place of the portable one. It is
/// compiled as it stands, with that target's names and its rules for math on mixed types.
struct KernelOptions {
  std::string header = {};  ///< Constants, macros and helper functions, for every target.
  std::optional<std::string> cpu = {};     ///< The CPU's own body, in C++17.
  std::optional<std::string> cuda = {};    ///< CUDA's own body, in CUDA C++.
  std::optional<std::string> opencl = {};  ///< OpenCL's own body, in OpenCL C 1.2.
};

/// The extents `x`, `y` and `z` of a grid or a block. Each is 1 unless it is given.
struct Dim3 {
  std::int64_t x = 1, y = 1, z = 1;
};

/// What one call of a kernel runs: `{.items = n}` or `{.groups = n}`.
struct LaunchShape {
  std::optional<std::int64_t> items = {};   ///< The body runs once for each `i` below this.
  std::optional<std::int64_t> groups = {};  ///< The same, each time in a group of lanes.
  /// The number of blocks, for a body of CUDA's or OpenCL's own. A device that runs another body
  /// goes by `items` or `groups`, so a call may give both.
  std::optional<Dim3> grid = {};
  std::optional<Dim3> block = {};  ///< The threads in each block of `grid`.
};

/// A user's kernel, from one source for CPU, CUDA and OpenCL. Its language is described in
/// docs/guides/kernels.md. Copies are the same kernel, and any thread may call it.
///
///     const Kernel axpy("axpy(const T* x, T* y, float a)", "y[i] += a * x[i];");
///     axpy({x, y, 2.0}, {.items = x.size()});
class DEVHAL_API Kernel {
 public:
  /// Throws ValueError for a wrong signature. Nothing is compiled yet. The body may be left out if
  /// some target has its own.
  Kernel(std::string signature, std::optional<std::string> body, KernelOptions options = {});

  /// Queues the kernel on `stream`, or else on the current stream of its tensors' device, ordered
  /// like an op. The first call for a device and dtypes compiles it. Throws TypeError, ValueError
  /// or OverflowError for a wrong argument, and ValueError for a compile error.
  ///
  /// A call with 0 items or groups only compiles. Tensor arguments may overlap.
  void operator()(std::span<const Operand> arguments, const LaunchShape& shape,
                  const std::optional<Stream>& stream = {}) const;
  void operator()(std::initializer_list<Operand> arguments, const LaunchShape& shape,
                  const std::optional<Stream>& stream = {}) const {
    (*this)(std::span(arguments.begin(), arguments.size()), shape, stream);
  }

  /// The name in its signature.
  const std::string& name() const;
  /// The signature, as it was given.
  const std::string& signature() const;
  /// The portable body, if it has one.
  const std::optional<std::string>& body() const;
  /// The header and the targets' own bodies.
  const KernelOptions& options() const;

 private:
  std::shared_ptr<detail::KernelState> state_;
};

}  // namespace devhal

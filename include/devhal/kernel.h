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

struct KernelOptions {
  std::string header = {};  ///< Helper functions, for every target.
  // A target's own body, in its full language, takes the place of the portable one.
  std::optional<std::string> cpu = {};
  std::optional<std::string> cuda = {};
  std::optional<std::string> opencl = {};
};

struct Dim3 {
  std::int64_t x = 1, y = 1, z = 1;
};

/// What one call of a kernel runs: `{.items = n}` or `{.groups = n}`.
struct LaunchShape {
  std::optional<std::int64_t> items = {};   ///< The body runs once for each `i` below this.
  std::optional<std::int64_t> groups = {};  ///< The same, each time in a group of lanes.
  /// The blocks, and the threads of each, for a body of CUDA's or OpenCL's own. A device that runs
  /// another body goes by `items` or `groups`, so a call may give both.
  std::optional<Dim3> grid = {};
  std::optional<Dim3> block = {};
};

/// A user's kernel, from one source for CPU, CUDA and OpenCL. docs/kernels.md has the language.
/// Copies are the same kernel, and any thread may call it.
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
  void operator()(std::span<const Operand> arguments, const LaunchShape& shape,
                  const std::optional<Stream>& stream = {}) const;
  void operator()(std::initializer_list<Operand> arguments, const LaunchShape& shape,
                  const std::optional<Stream>& stream = {}) const {
    (*this)(std::span(arguments.begin(), arguments.size()), shape, stream);
  }

  const std::string& name() const;
  const std::string& signature() const;
  const std::optional<std::string>& body() const;
  const KernelOptions& options() const;

 private:
  std::shared_ptr<detail::KernelState> state_;
};

}  // namespace devhal

#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "core/builtin_op.h"
#include "core/kernel.h"
#include "drivers/common/disk_cache.h"
#include "drivers/opencl/context.h"

namespace devhal::detail::opencl {

/// How kernels divide their work. A CPU wants one item in a group, with long loops over wide
/// vectors; a GPU wants many, with neighbours on neighbouring addresses.
struct Geometry {
  static Geometry of(const DeviceInfo& device);

  int side;     ///< A work-group has side * side items.
  int width;    ///< The lanes of a vector.
  int rows;     ///< Of an item's results in a matmul,
  int vectors;  ///< and the vectors in each of those rows.
  int depth;    ///< The steps along k that a matmul's tiles hold.
  /// The elements that are worth a work-group.
  std::int64_t grain;
  std::int64_t most_groups;

  int items() const { return side * side; }
};

/// One program, which holds one kernel: few ops are ever used, and each takes time to compile.
struct ProgramId {
  static constexpr std::size_t kCount =
      2 * (static_cast<std::size_t>(Op::matmul) + 1) * kDriverDTypes * kDriverDTypes;

  Op op;
  DType out;
  DType in;
  /// For sum and matmul: the form in which a whole work-group runs along k.
  bool along_k = false;

  std::size_t index() const {
    const auto number = [](auto value) { return static_cast<std::size_t>(value); };
    return ((number(op) * 2 + number(along_k)) * kDriverDTypes + number(out)) * kDriverDTypes +
           number(in);
  }
};

/// The type in which `dtype` is summed.
DType accumulator(DType dtype);

/// A device's programs, built at first use and kept on disk. Any thread may call.
class Programs {
 public:
  explicit Programs(const Context& context)
      : context_(context), geometry_(Geometry::of(context.device())) {}

  const Context& context() const { return context_; }
  const Geometry& geometry() const { return geometry_; }
  bool is_built(ProgramId id) const { return built_[id.index()].load() != nullptr; }
  cl::Owned<cl::Kernel> create_kernel(ProgramId id);
  /// Builds the `text` of a user's kernel. Throws ValueError for a fault in the `source`.
  cl::Owned<cl::Program> build(const std::string& text, const KernelSource& source);

 private:
  std::string source_of(ProgramId id) const;
  cl::Owned<cl::Program> build(ProgramId id) const;
  /// Null, with the compiler's words in `log`, if the text is at fault.
  cl::Owned<cl::Program> try_build(const std::string& text, std::string& log) const;

  const Context& context_;
  const Geometry geometry_;
  const DiskCache cache_{"DEVHAL_OPENCL_CACHE", "opencl"};
  std::mutex building_;  ///< Some drivers' compilers cannot run on two threads at once.
  std::array<std::atomic<cl::Program>, ProgramId::kCount> built_{};
};

}  // namespace devhal::detail::opencl

#include "drivers/cpu/program.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/float_mode.h"
#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/kernel_text.h"
#include "drivers/cpu/compiler.h"
#include "drivers/cpu/kernels.h"

namespace devhal::detail::cpu {

std::span<const SourceFile> kernel_source();  // The build writes it.

namespace {

/// A body of the CPU's own may do anything with a pointer.
bool is_checked(const KernelSource& source) { return source.checked && !source.own_body; }

std::string program_text(const KernelSource& source) {
  const bool checked = is_checked(source);
  const auto declared = [](const KernelParameter& parameter, std::size_t /*index*/) {
    return parameter.is_tensor() ? concat("devhal_array<", type_of(parameter), "> ", parameter.name)
                                 : concat(type_of(parameter), " ", parameter.name);
  };
  const auto unpacked = [](const KernelParameter& parameter, std::size_t index) {
    return parameter.is_tensor()
               ? concat("DEVHAL_TENSOR(", type_of(parameter), ", ", parameter.name, ", all[", index,
                        "])")
               : concat("devhal_number<", type_of(parameter), ">(all[", index, "])");
  };
  const std::string parameters =
      checked ? for_parameters(source, declared) : parameter_list(source);
  const std::string begin_checks = concat("devhal_checks = {report, gaps, gap_count, ",
                                          source.grid == GridKind::items ? 1 : 0, "};\n");
  // The loop has the parameters too, since only there does `__restrict` reach all its steps.
  return concat(
      opening(source, "DEVHAL_CPU"), checked ? "#define DEVHAL_CHECKED\n" : "",
      "namespace devhal_kernel {\n", file_text(kernel_source(), "target.inc"),
      shared_text("numbers.inc"), shared_text("vector_math.inc"),
      file_text(kernel_source(), "groups.inc"),
      checked ? file_text(kernel_source(), "checks.inc") : "", user_declarations(source),
      "DEVHAL_FUNCTION void devhal_body(", parameters, "const int64 i) {", user_body(source), "}\n",
      "[[gnu::noinline, gnu::flatten]] static void devhal_", source.name, "_loop(", parameters,
      "int64 i, const int64 devhal_end) {\n",                          //
      "  for (; i < devhal_end; ++i) {\n",                             //
      "    devhal_body(", argument_list(source), "i);\n",              //
      checked ? "    devhal_checks.find_store();\n" : "", "  }\n}\n",  //
      "extern \"C\" [[gnu::visibility(\"default\")]] void devhal_run(\n",
      "    const devhal_argument* all, int64 begin, int64 end, devhal_report report,\n",
      "    const devhal_gap* gaps, uint64 gap_count) {\n", checked ? begin_checks : "", "  devhal_",
      source.name, "_loop(", for_parameters(source, unpacked), "begin, end);\n}\n}\n");
}

[[noreturn]] void report(const char* array, std::int64_t index, std::int64_t size) {
  if (index >= 0 && index < size) {
    throw IndexError(
        concat("index ", index, " of ", as_written(array), " is in bytes that are not committed"));
  }
  if (size >= 0) {
    throw IndexError(concat("index ", index, " is outside ", as_written(array), ", which has ",
                            size, size == 1 ? " element" : " elements"));
  }
  throw ValueError(concat("every lane of the group would store to ", as_written(array), "[", index,
                          "]; put the store in once { } or for_lanes"));
}

std::int64_t bytes_of(const KernelLaunch& launch) {
  std::size_t bytes = 0;
  for (const KernelArgument& argument : launch.arguments) bytes += argument.bytes;
  return static_cast<std::int64_t>(bytes);
}

}  // namespace

CpuProgram::CpuProgram(const KernelSource& source)
    : has_lane_loops_(mentions_any(source, {"for_lanes", "sum_over", "max_over", "min_over"})),
      unpredictable_(source.own_body || mentions_any(source, {"for", "while", "goto"})),
      checked_(is_checked(source)) {
  entry_ = reinterpret_cast<Entry>(compile_and_load(source, program_text(source), "devhal_run"));
  for (std::size_t i = 0; has_lane_loops_ && i < source.parameters.size(); ++i) {
    const KernelParameter& parameter = source.parameters[i];
    if (!parameter.is_tensor() && !is_floating(parameter.dtype)) integers_.push_back(i);
  }
}

bool CpuProgram::is_quick(const KernelLaunch& launch) const {
  constexpr std::int64_t kSteps = 4096;
  // A failed check is reported by a wait, whatever the size.
  if (unpredictable_ || checked_ || launch.count > kSteps) return false;
  if (!has_lane_loops_) return true;
  const auto is_small = [&](std::size_t i) {
    return launch.arguments[i].address.handle <= static_cast<std::size_t>(kSteps / launch.count);
  };
  return bytes_of(launch) <= 8 * kSteps && std::ranges::all_of(integers_, is_small);
}

std::int64_t CpuProgram::chunk_size(const KernelLaunch& launch) const {
  constexpr std::int64_t kPlainItems = 16384, kLeastChunks = 64, kVector = 64;
  if (!has_lane_loops_ && !unpredictable_) return kPlainItems;
  const std::int64_t chunks = std::max(kLeastChunks, bytes_of(launch) / (2 * kChunkBytes));
  const std::int64_t size = std::clamp(launch.count / chunks, std::int64_t{1}, kPlainItems);
  return size > kVector ? size / kVector * kVector : size;
}

void CpuProgram::run(const KernelLaunch& launch, ComputePool& pool, int priority) const {
  const KernelArgument* const arguments = launch.arguments.data();
  if (is_quick(launch)) {
    const DefaultFloatMode mode;
    return entry_(arguments, 0, launch.count, report, nullptr, 0);
  }
  Team team(pool, priority);
  const std::int64_t size = chunk_size(launch);
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  team.run((launch.count - 1) / size + 1, [&](std::int64_t chunk) {
    if (failed.load(std::memory_order_relaxed)) return;
    const DefaultFloatMode mode;
    const std::int64_t begin = chunk * size;
    try {
      entry_(arguments, begin, begin + std::min(size, launch.count - begin), report,
             launch.gaps.data(), launch.gaps.size());
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace devhal::detail::cpu

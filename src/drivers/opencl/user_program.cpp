#include "drivers/opencl/user_program.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/kernel_text.h"
#include "drivers/common/signals.h"
#include "drivers/opencl/compilation.h"
#include "drivers/opencl/sub_buffers.h"

namespace devhal::detail::opencl {

std::span<const SourceFile> kernel_source();  // The build writes it.

namespace {

/// A processor gets one lane, unless the body was written with work-groups in mind.
cl::Size lanes_for(const Programs& programs, const KernelSource& source) {
  constexpr std::size_t kLanes = 128, kLeast = 8;
  const std::size_t largest = programs.context().device().largest_group;
  if (largest < kLeast || (programs.geometry().items() == 1 && !source.own_body)) return 1;
  return std::min(kLanes, std::bit_floor(largest));
}

/// A tensor comes as a buffer and the offset of its first element.
std::string entry_parameter(const KernelParameter& parameter, std::size_t /*index*/) {
  const std::string& name = parameter.name;
  if (!parameter.is_tensor()) return concat(type_of(parameter), " ", name);
  return concat("global ", type_of(parameter), "* ", name, ", int64 devhal_at_", name);
}

std::string program_text(const DeviceInfo& device, const KernelSource& source, cl::Size lanes) {
  const bool loops = lanes == 1 && !source.own_body;
  std::string text = concat(opening(source, "DEVHAL_OPENCL"), "#define DEVHAL_LANES ", lanes, "\n",
                            device.has_float64 ? "" : "#define DEVHAL_LACKS_DOUBLE\n",
                            file_text(kernel_source(), "target.inc"), shared_text("numbers.inc"),
                            lanes == 1 ? shared_text("vector_math.inc") : "",
                            file_text(kernel_source(), "groups.inc"), user_declarations(source));
  if (loops) {
    text += concat("DEVHAL_FUNCTION void devhal_body(", parameter_list(source, "global "),
                   "const int64 i) {", user_body(source), "}\n",  //
                   "DEVHAL_FUNCTION void devhal_loop(", parameter_list(source, "global "),
                   "int64 i, const int64 devhal_end) {\n",  //
                   "  for (; i < devhal_end; ++i) devhal_body(", argument_list(source), "i);\n}\n");
  }
  text += concat("kernel ",
                 source.grid == GridKind::native
                     ? ""
                     : "__attribute__((reqd_work_group_size(DEVHAL_LANES, 1, 1))) ",
                 "void devhal_run(", for_parameters(source, entry_parameter),
                 "const int64 devhal_count, const int64 devhal_span) {\n");
  for (const KernelParameter& parameter : source.parameters) {
    if (parameter.is_tensor())
      text += concat(parameter.name, " += devhal_at_", parameter.name, ";\n");
  }
  if (loops) {
    return concat(text, "const int64 i = get_global_id(0) * devhal_span;\ndevhal_loop(",
                  argument_list(source), "i, min(i + devhal_span, devhal_count));\n}\n");
  }
  // Local memory can be declared only in the kernel's outermost block, so the body goes there.
  if (source.grid == GridKind::items) {
    text += "const int64 i = get_global_id(0);\nif (i >= devhal_count) return;";
  } else if (source.grid == GridKind::groups) {
    text += "enum { devhal_alone = 0 };\nlocal int64 devhal_shared[DEVHAL_LANES];\n";
    text += "const int64 i = get_group_id(0);";
  }
  return concat(text, user_body(source), "}\n");
}

void require_types(const DeviceInfo& device, const KernelSource& source) {
  for (const KernelParameter& parameter : source.parameters) {
    if (parameter.dtype != DType::float64 || device.has_float64) continue;
    throw DeviceError(concat(source.name, ": ", as_written(parameter.name), " is float64, but ",
                             device.properties.name, " lacks cl_khr_fp64; keep to float32"));
  }
}

}  // namespace

UserProgram::UserProgram(Programs& programs, const KernelSource& source)
    : programs_(programs),
      name_(source.name),
      parameters_(source.parameters),
      grid_(source.grid),
      lanes_(lanes_for(programs, source)),
      has_loops_(source.grid == GridKind::groups ||
                 mentions_any(source, {"for", "while", "sum_over", "max_over", "min_over"})) {
  const DeviceInfo& device = programs.context().device();
  require_types(device, source);
  const SignalGuard signals(programs.context().driver_code());
  const Compilation compilation;
  const cl::Owned<cl::Program> program =
      programs.build(program_text(device, source, lanes_), source);
  kernel_.reset(cl::Calls()->clCreateKernel(program.get(), "devhal_run"));
}

void UserProgram::require_fit(const KernelLaunch& launch) const {
  const std::size_t most = programs_.context().device().largest_group;
  const auto [x, y, z] = launch.block;
  if (grid_ == GridKind::native && 1.0 * x * y * z > static_cast<double>(most)) {
    throw ValueError(concat(name_, ": a block of this device has at most ", most, " work-items"));
  }
  if (launch.count > INT64_MAX / 256) throw ValueError(concat(name_, ": the grid is too large"));
}

std::int64_t UserProgram::span_of(std::int64_t count) const {
  constexpr std::int64_t kEnoughGroups = 1024;
  const Geometry& geometry = programs_.geometry();
  if (lanes_ != 1) return 1;
  if (has_loops_) return (count - 1) / kEnoughGroups + 1;
  return std::max(geometry.grain, (count - 1) / geometry.most_groups + 1);
}

std::shared_ptr<Event> UserProgram::launch(DeviceMemory& memory, cl::Queue queue,
                                           KernelLaunch launch) const {
  const SubBuffers sub_buffers(memory, launch);
  const std::int64_t span = span_of(launch.count);
  std::array<cl::Size, 3> all{1, 1, 1}, group{lanes_, 1, 1};
  if (grid_ == GridKind::native) {
    for (const int axis : {0, 1, 2}) {
      group[axis] = launch.block[axis];
      all[axis] = group[axis] * launch.grid[axis];
    }
  } else {
    const std::int64_t each = grid_ == GridKind::items ? span * static_cast<int>(lanes_) : span;
    all[0] = lanes_ * ((launch.count - 1) / each + 1);
  }

  // Some drivers end the compilation in the first launch, and again for each new shape of group.
  const bool first = !launched_.exchange(true);
  std::optional<SignalGuard> signals;
  std::optional<Compilation> compilation;
  if (first) signals.emplace(programs_.context().driver_code());
  if (first || (lanes_ != 1 && programs_.context().device().is_cpu)) compilation.emplace();
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Event> event = Event::of(queue, [&](const cl::Calls& cl, cl::Event* made) {
    cl::Uint next = 0;
    const auto pass = [&](const void* value, std::size_t bytes) {
      cl->clSetKernelArg(kernel_.get(), next++, bytes, value);
    };
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const KernelParameter& parameter = parameters_[i];
      const Address& address = launch.arguments[i].address;
      const std::size_t bytes = itemsize(parameter.dtype);
      if (parameter.is_tensor()) {
        const std::size_t position = address.offset / bytes;
        pass(&address.handle, sizeof address.handle);
        pass(&position, sizeof position);
      } else {
        pass(&address.handle,
             is_floating(parameter.dtype) ? std::max(bytes, sizeof(float)) : bytes);
      }
    }
    pass(&launch.count, sizeof launch.count);
    pass(&span, sizeof span);
    cl->clEnqueueNDRangeKernel(queue, kernel_.get(), grid_ == GridKind::native ? 3 : 1, nullptr,
                               all.data(), group.data(), 0, nullptr, made);
  });
  if (compilation) compilation->lasts_until(event);
  return event;
}

}  // namespace devhal::detail::opencl

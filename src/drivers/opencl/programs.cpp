#include "drivers/opencl/programs.h"

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/kernel_text.h"

namespace devhal::detail::opencl {

std::span<const SourceFile> kernel_source();  // The build writes it.

namespace {

const char* stored_type(DType dtype) {
  constexpr std::array kTypes = {"uchar", "char",   "uchar", "int",    "long", "ushort", "ushort",
                                 "float", "double", "short", "ushort", "uint", "ulong"};
  return kTypes[static_cast<std::size_t>(dtype)];
}

const char* computed_type(DType dtype) {
  if (is_floating(dtype)) return stored_type(accumulator(dtype));
  return itemsize(dtype) == 8 ? "ulong" : "uint";
}

/// Empty if the driver gives none.
std::string binary_of(cl::Program program) {
  const cl::Calls cl;
  std::string binary;
  ignoring_errors([&] {
    std::string bytes(cl::ask<cl::Size>(cl->clGetProgramInfo, program, cl::kBinarySizes), '\0');
    char* start = bytes.data();
    cl->clGetProgramInfo(program, cl::kBinaries, sizeof start, static_cast<void*>(&start), nullptr);
    binary = std::move(bytes);
  });
  return binary;
}

}  // namespace

Geometry Geometry::of(const DeviceInfo& device) {
  // PoCL compiles each kernel a second time for more than 65,535 items.
  constexpr Geometry kForLoops{1, 16, 8, 2, 64, 16384, 32768};
  constexpr Geometry kForThreads{8, 4, 4, 1, 16, 512, 1 << 24};
  const bool loops = device.is_cpu || std::cmp_less(device.largest_group, kForThreads.items());
  return loops ? kForLoops : kForThreads;
}

DType accumulator(DType dtype) {
  if (!is_floating(dtype)) return DType::int64;
  return dtype == DType::float64 ? dtype : DType::float32;
}

std::string Programs::source_of(ProgramId id) const {
  const DeviceInfo& device = context_.device();
  std::string source;
  const auto define = [&](const char* macro, const auto&... value) {
    source += concat("#define ", macro, " ", value..., "\n");
  };
  define("OP", "OP_", name(id.op));
  define("IN", "T_", name(id.in));
  define("OUT", "T_", name(id.out));
  define("In", stored_type(id.in));
  define("Out", stored_type(id.out));
  define("Number", computed_type(id.out));
  define("ITEMS", geometry_.items());
  define("SIDE", geometry_.side);
  define("WIDTH", geometry_.width);
  define("ROWS", geometry_.rows);
  define("VECTORS", geometry_.vectors);
  define("DEPTH", geometry_.depth);
  define("DIVIDE_AS_DOUBLE", int{!device.has_exact_division && device.has_float64});
  if (id.along_k) define(id.op == Op::sum ? "SUM_ROWS" : "MATMUL_DOTS");

  const std::string own = concat(id.op < Op::sum ? "elementwise" : name(id.op), ".cl");
  for (const SourceFile& file : kernel_source()) {
    const std::string_view name = file.name;
    const bool wanted = name == "vectors.cl" ? id.op >= Op::sum : name == own;
    if (wanted || name == "arguments.h" || name == "numbers.cl") source += file.text;
  }
  return source;
}

cl::Owned<cl::Program> Programs::build(ProgramId id) const {
  std::string log;
  if (cl::Owned<cl::Program> program = try_build(source_of(id), log)) return program;
  throw DeviceError(concat("the compiler of ", context_.device().properties.name, " gave ", log));
}

cl::Owned<cl::Program> Programs::build(const std::string& text, const KernelSource& source) {
  const std::lock_guard lock(building_);
  std::string log;
  if (cl::Owned<cl::Program> program = try_build(text, log)) return program;
  refuse_source(source, context_.device().properties.name, log);
}

cl::Owned<cl::Program> Programs::try_build(const std::string& text, std::string& log) const {
  const cl::Calls cl;
  const DeviceInfo& device = context_.device();
  const std::string options =
      concat("-cl-std=CL1.2 -w",
             device.has_exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  const auto compile = [&](cl::Program program) {
    return cl->clBuildProgram.attempt(program, 1, &device.handle, options.c_str(), nullptr,
                                      nullptr);
  };
  const std::string inputs = concat(device.properties.name, device.versions, options, "\n", text);

  if (const std::optional<std::string> kept = cache_.read_for(inputs)) {
    const auto* start = reinterpret_cast<const unsigned char*>(kept->data());
    const cl::Size size = kept->size();
    cl::Result result{};
    cl::Owned<cl::Program> program(cl->clCreateProgramWithBinary.attempt(
        context_.handle(), 1, &device.handle, &size, &start, nullptr, &result));
    if (program && compile(program.get()) == cl::Result::success) return program;
  }

  const char* start = text.c_str();
  cl::Owned<cl::Program> program(
      cl->clCreateProgramWithSource(context_.handle(), 1, &start, nullptr));
  if (const cl::Result result = compile(program.get()); result != cl::Result::success) {
    if (cl::is_lack_of_memory(result)) cl::throw_failure("clBuildProgram", result);
    log = concat(cl::describe(result), ": ",
                 cl::ask<std::string>(cl->clGetProgramBuildInfo, program.get(), device.handle,
                                      cl::kBuildLog));
    return nullptr;
  }
  const std::string binary = device.caches_programs ? "" : binary_of(program.get());
  if (!binary.empty()) cache_.write_for(inputs, binary);
  return program;
}

cl::Owned<cl::Kernel> Programs::create_kernel(ProgramId id) {
  std::atomic<cl::Program>& program = built_[id.index()];
  if (program == nullptr) {
    const std::lock_guard lock(building_);
    if (program == nullptr) program = build(id).release();
  }
  return cl::Owned<cl::Kernel>(cl::Calls()->clCreateKernel(program, "run"));
}

}  // namespace devhal::detail::opencl

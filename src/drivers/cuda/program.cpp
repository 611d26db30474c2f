#include "drivers/cuda/program.h"

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/kernel_text.h"
#include "drivers/cuda/compiler.h"

namespace devhal::detail::cuda {

std::span<const SourceFile> kernel_source();  // The build writes it.

namespace {

constexpr int kLanes = 256;
/// One load for each thread would leave too few under way to fill the memory's bandwidth.
constexpr int kItemsPerLane = 4;
constexpr int kItemsPerBlock = kLanes * kItemsPerLane;

std::string symbol_of(const KernelSource& source) { return "devhal_kernel_" + source.name; }

std::string entry_statements(const KernelSource& source) {
  if (source.grid == GridKind::native) return user_body(source);
  if (source.grid == GridKind::groups) {
    return concat("  constexpr int devhal_alone = 0;\n  const int64 i = blockIdx.x;",
                  user_body(source));
  }
  // A full block needs no test between its items, so their loads can go first.
  const std::string each =
      concat("for (int devhal_k = 0; devhal_k < ", kItemsPerBlock, "; devhal_k += DEVHAL_LANES)");
  const std::string call = concat("devhal_item(", argument_list(source), "i + devhal_k);\n");
  return concat("  const int64 i = (int64)blockIdx.x * ", kItemsPerBlock, " + threadIdx.x;\n",
                "  if (i + ", kItemsPerBlock - kLanes, " < devhal_count) {\n",
                "#pragma unroll\n    ", each, " ", call, "  } else {\n", "#pragma unroll 1\n    ",
                each, " if (i + devhal_k < devhal_count) ", call, "  }\n");
}

}  // namespace

std::string program_text(const KernelSource& source) {
  const std::string item = concat("DEVHAL_FUNCTION void devhal_item(", parameter_list(source),
                                  "const int64 i) {", user_body(source), "}\n");
  return concat(opening(source, "DEVHAL_CUDA"), "#define DEVHAL_LANES ", kLanes,
                "\nnamespace devhal_kernel {\n", file_text(kernel_source(), "target.inc"),
                shared_text("numbers.inc"), file_text(kernel_source(), "groups.inc"),
                user_declarations(source), source.grid == GridKind::items ? item : "",
                "extern \"C\" __global__ void ",
                source.grid == GridKind::native ? "" : "__launch_bounds__(DEVHAL_LANES) ",
                symbol_of(source), "(", parameter_list(source), "const int64 devhal_count) {\n",
                entry_statements(source), "}\n}\n");
}

CudaProgram::CudaProgram(const Context& context, const KernelSource& source)
    : name_(source.name), grid_(source.grid) {
  const CurrentBesideCapture cuda(context);
  const std::string image =
      Compiler::installed().image(source, program_text(source), context.capability());
  cu::Module module = nullptr;
  cuda->cuModuleLoadData(&module, image.c_str());
  cuda->cuModuleGetFunction(&kernel_, module, symbol_of(source).c_str());
}

std::int64_t CudaProgram::per_block() const {
  return grid_ == GridKind::items ? kItemsPerBlock : 1;
}

void CudaProgram::require_fit(const KernelLaunch& launch) const {
  const auto [x, y, z] = launch.block;
  if (grid_ != GridKind::native) {
    if (launch.count <= per_block() * INT32_MAX) return;
    throw ValueError(concat(name_, ": CUDA runs at most ", per_block() * INT32_MAX,
                            grid_ == GridKind::items ? " items" : " groups", " in one call"));
  }
  if (1.0 * x * y * z > 1024 || z > 64 || launch.grid[1] > 65535 || launch.grid[2] > 65535) {
    throw ValueError(concat(name_, ": a CUDA block has at most 1024 threads, and 64 along z; ",
                            "a grid has at most 65535 blocks along y and along z"));
  }
}

void CudaProgram::launch(cu::Stream stream, const KernelLaunch& launch) const {
  SmallVector<std::uint64_t, 12> words;
  for (const KernelArgument& argument : launch.arguments) words.push_back(argument.address.flat());
  words.push_back(static_cast<std::uint64_t>(launch.count));
  SmallVector<void*, 12> parameters;
  for (std::uint64_t& word : words) parameters.push_back(&word);

  auto grid = launch.grid, block = launch.block;
  if (grid_ != GridKind::native) {
    grid = {static_cast<std::uint32_t>((launch.count - 1) / per_block() + 1), 1, 1};
    block = {kLanes, 1, 1};
  }
  cu::api().cuLaunchKernel(kernel_, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0,
                           stream, parameters.data(), nullptr);
}

}  // namespace devhal::detail::cuda

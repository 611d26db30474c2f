// Compiles every kernel with the real NVRTC, which needs no GPU.
// Usage: cuda_compile_kernels CUDA_MAJOR CAPABILITY

#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "devhal/error.h"
#include "drivers/cuda/api/toolkit.h"
#include "drivers/cuda/compiler.h"
#include "standins/cuda/kernel_list.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::cuda;

#define boolean bool_
#define KERNEL_ID(op, out, in) KernelId{Op::op, DType::out, DType::in},

int main(int argc, char** argv) try {
  if (argc != 3) throw ValueError("usage: cuda_compile_kernels CUDA_MAJOR CAPABILITY");
  const Library nvrtc = open_toolkit_library(kNvrtc, 1000 * std::stoi(argv[1]));
  const std::vector<KernelId> kernels = {EVERY_KERNEL(KERNEL_ID)};
  std::string definitions;
  for (const KernelId& kernel : kernels) definitions += kernel.definition();

  const std::string image = Compiler(nvrtc).compile(definitions, std::stoi(argv[2]));
  if (!image.starts_with("\177ELF")) throw DeviceError(nvrtc.path() + " gave no machine code");
  for (const KernelId& kernel : kernels) {
    if (image.find(".text." + kernel.symbol() + '\0') == std::string::npos) {
      throw DeviceError("no code for " + kernel.symbol());
    }
  }
  std::printf("%s compiled %zu kernels for sm_%s\n", nvrtc.path().c_str(), kernels.size(), argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// Modules and launches. A module's code is never run: a kernel is found by its name in the image,
// which may come from the stand-in NVRTC or from the real one.

#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "standins/cuda/grid.h"
#include "standins/cuda/state.h"

using namespace standin;
using namespace standin::cuda;

struct CUfunc_st {
  CUmodule module;
  const HostKernel* kernel;
};

struct CUmod_st : Owned {
  explicit CUmod_st(std::string image) : Owned("module"), image(std::move(image)) {}

  std::string image;
  std::vector<CUfunction> functions;
};

namespace {

Handles<CUmod_st>& modules() { return the<Handles<CUmod_st>>(); }
Handles<CUfunc_st>& functions() { return the<Handles<CUfunc_st>>(); }

void require_cubin_fits(int architecture) {
  const int own = current().capability;
  refuse_unless(architecture / 10 == own / 10 && architecture <= own, CUDA_ERROR_NO_BINARY_FOR_GPU);
}

std::string checked_image(const char* image) {
  if (std::strncmp(image, ELFMAG, SELFMAG) == 0) {
    Elf64_Ehdr header;
    std::memcpy(&header, image, sizeof header);
    const unsigned shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    require_cubin_fits(static_cast<int>(header.e_flags >> shift & 0xff));
    return {image, header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize};
  }
  char kind[8] = {};
  int architecture = 0;
  int version = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
  refuse_unless(std::sscanf(image, "stand-in %7s %d %d", kind, &architecture, &version) == 3,
                CUDA_ERROR_INVALID_IMAGE);
  const std::int64_t driver = setting("DRIVER_VERSION", 13000);
  if (std::strcmp(kind, "ptx") == 0) {
    refuse_unless(version <= driver, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    refuse_unless(architecture <= current().capability, CUDA_ERROR_INVALID_PTX);
  } else {
    refuse_unless(version / 1000 <= driver / 1000, CUDA_ERROR_INVALID_IMAGE);
    require_cubin_fits(architecture);
  }
  return image;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    stall();
    refuse_unless(has_spare_memory(), CUDA_ERROR_OUT_OF_MEMORY);
    *module =
        modules().add(std::make_unique<CUmod_st>(checked_image(static_cast<const char*>(image))));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, Needs::context, [&] {
    modules()[module].require_current();
    for (CUfunction function : module->functions) functions().destroy(function);
    modules().destroy(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call(__func__, Needs::context, [&] {
    modules()[module].require_current();
    const HostKernel* kernel = find_kernel(name);
    refuse_unless(kernel != nullptr && module->image.find(name) != std::string::npos,
                  CUDA_ERROR_NOT_FOUND);
    *function = functions().add(std::make_unique<CUfunc_st>(CUfunc_st{module, kernel}));
    module->functions.push_back(*function);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return call(__func__, Needs::context, [&] {
    functions()[function].module->require_current();
    const HostKernel& kernel = *function->kernel;
    require(grid_x >= 1 && grid_x <= INT32_MAX && grid_y >= 1 && grid_y <= 65535,
            "the grid is empty or too large");
    require(block_x >= 1 && block_x <= kernel.most_threads, "the block is empty or too large");
    require(grid_z == 1 && block_y == 1 && block_z == 1 && shared_bytes == 0 && extra == nullptr,
            "the stand-in does not know this kind of launch");
    const auto* first = static_cast<const std::byte*>(parameters[0]);
    submit(
        stream, [=, arguments = std::vector(first, first + kernel.argument_bytes)](Queue& queue) {
          functions()[function].module->require_current();
          queue.push("kernel", [=, device = current().device, lease = std::make_shared<Lease>()] {
            run_grid(kernel, {grid_x, grid_y}, {block_x}, arguments.data(), device, *lease);
          });
        });
  });
}

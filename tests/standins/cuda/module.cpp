// Modules and launches. A built-in kernel is found by its name in the image, which may come from
// the stand-in NVRTC or from the real one. A user's kernel runs only from the stand-in NVRTC's
// image.

#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "standins/cuda/grid.h"
#include "standins/cuda/state.h"
#include "standins/cuda/user_code.h"
#include "standins/cuda/user_grid.h"

using namespace standin;
using namespace standin::cuda;

struct CUfunc_st {
  CUmodule module;
  const HostKernel* built_in;  ///< Null for the user's kernel of the module.
};

struct CUmod_st : Owned {
  explicit CUmod_st(std::string image) : Owned("module"), image(std::move(image)) {}

  std::string image;
  const UserKernel* user_kernel = nullptr;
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

Work launch_of(const HostKernel& kernel, Dim grid, Dim block, void** parameters) {
  require(block.x <= kernel.most_threads, "the block is too large for the kernel");
  require(grid.z == 1 && block.y == 1 && block.z == 1, "the kernel does not use these axes");
  const auto* first = static_cast<const std::byte*>(parameters[0]);
  return [=, arguments = std::vector(first, first + kernel.argument_bytes)](Queue& queue) {
    queue.push("kernel", [=, device = current().device, lease = std::make_shared<Lease>()] {
      run_grid(kernel, grid, block, arguments.data(), device, *lease);
    });
  };
}

Work launch_of(const UserKernel& kernel, Dim grid, Dim block, void** parameters) {
  UserArguments arguments(kernel.parameter_count);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    std::memcpy(&arguments[i], parameters[i], kernel.parameters[i].bytes);
  }
  return [=](Queue& queue) {
    const auto lease = std::make_shared<Lease>();
    queue.push("kernel",
               [=, held = lease, found = for_host(kernel, arguments, current().device, *lease)] {
                 run_grid(kernel, grid, block, found);
               });
  };
}

bool within(Dim size, Dim most) {
  return size.x >= 1 && size.x <= most.x && size.y >= 1 && size.y <= most.y && size.z >= 1 &&
         size.z <= most.z;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    stall();
    refuse_unless(has_spare_memory(), CUDA_ERROR_OUT_OF_MEMORY);
    auto loaded = std::make_unique<CUmod_st>(checked_image(static_cast<const char*>(image)));
    const std::size_t line_end = loaded->image.find('\n');
    if (!loaded->image.starts_with(ELFMAG) && line_end != std::string::npos) {
      loaded->user_kernel = load_user_code(loaded->image.substr(line_end + 1));
      refuse_unless(loaded->user_kernel != nullptr, CUDA_ERROR_INVALID_IMAGE);
    }
    *module = modules().add(std::move(loaded));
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
    refuse_unless((kernel != nullptr || module->user_kernel != nullptr) &&
                      module->image.find(name) != std::string::npos,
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
    const Dim grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
    require(within(grid, {INT32_MAX, 65535, 65535}), "the grid is empty or too large");
    require(within(block, {1024, 1024, 64}) && block_x * block_y * block_z <= 1024,
            "the block is empty or too large");
    require(shared_bytes == 0 && extra == nullptr,
            "the stand-in does not know this kind of launch");
    const Work launch = function->built_in != nullptr
                            ? launch_of(*function->built_in, grid, block, parameters)
                            : launch_of(*function->module->user_kernel, grid, block, parameters);
    submit(stream, [=](Queue& queue) {
      functions()[function].module->require_current();  // A graph may outlive its module.
      launch(queue);
    });
  });
}

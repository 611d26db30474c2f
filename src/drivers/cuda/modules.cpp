#include "drivers/cuda/modules.h"

namespace devhal::detail::cuda {

Modules::~Modules() {
  clean_up(context_, [&](const cu::Api& api) {
    for (const Slot& slot : slots_) {
      if (slot.module != nullptr) api.cuModuleUnload(slot.module);
    }
  });
}

cu::Kernel Modules::load(KernelId id) {
  if (cu::Kernel kernel = find(id)) return kernel;
  const CurrentBesideCapture cuda(context_);
  Slot& slot = slots_[index(id)];
  const std::lock_guard lock(slot.loading);
  if (slot.module == nullptr) {
    const std::string image = Compiler::installed().image(id, context_.capability());
    cu::Module module = nullptr;
    cuda->cuModuleLoadData(&module, image.c_str());
    slot.module = module;
  }
  cu::Kernel kernel = nullptr;
  cuda->cuModuleGetFunction(&kernel, slot.module, id.symbol().c_str());
  slot.kernel = kernel;
  return kernel;
}

}  // namespace devhal::detail::cuda

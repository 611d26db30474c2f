#include "drivers/cuda/gpu.h"

#include <map>
#include <mutex>

namespace devhal::detail::cuda {

std::shared_ptr<Gpu> Gpu::open(int id) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, std::weak_ptr<Gpu>>;
  if (cu::spoiled_by_fork()) cu::initialize();  // Throws the explanation.
  const std::lock_guard lock(mutex);
  std::shared_ptr<Gpu> gpu = gpus[id].lock();
  if (!gpu) gpus[id] = gpu = std::make_shared<Gpu>(id);
  return gpu;
}

void Gpu::share_memory_with(Gpu& peer) {
  peer.memory.share_with(context);
  memory.share_with(peer.context);
}

std::unique_ptr<Equipment> Gpu::take_equipment() {
  if (auto spare = equipment.take()) return *std::move(spare);
  return std::unique_ptr<Equipment>(new Equipment{
      {context, modules, memory}, {context, events, pinned}, {memory, blas.workspace_bytes()}});
}

}  // namespace devhal::detail::cuda

// The pool of cpu(0) under PyTorch's CPU tensors.
//
// `c10::SetCPUAllocator` would miss the storages that ask for the default allocator by name, as
// those of `copy.deepcopy` do, and the ones that were made earlier and then grow. So the default
// allocator stays, and is given a copy of its class's table of virtual functions with two of ours
// in it. Functions that a later PyTorch adds to the class keep working.

#include <atomic>
#include <vector>

#include "api/torch/c10.h"
#include "base/text.h"
#include "devhal/detail/host_heap.h"
#include "devhal/detail/torch.h"
#include "devhal/error.h"
#include "runtime/registry.h"

namespace devhal::detail::torch {
namespace {

using c10::Allocator;

constinit const c10::Library* theirs = nullptr;

/// oneDNN asks for the deleter when it frees, so this also gets what was allocated before ours.
void release(void* data) {
  if (!host_heap::may_hold(data)) return theirs->deleter(data);
  const auto report = [](void* freed) { theirs->report_delete(theirs->reporter, freed); };
  if (!host_heap::free(data, report)) theirs->deleter(data);
}

c10::Deleter raw_deleter(const Allocator* /*allocator*/) { return release; }

c10::DataPtr allocate(Allocator* allocator, std::size_t bytes) {
  void* data = nullptr;
  try {
    data = host_heap::allocate_tensor(bytes);
  } catch (const DeviceError& error) {  // A sleeping MemPool has no memory either.
    theirs->report_out_of_memory(theirs->reporter, bytes);
    // Libraries that look for a batch size that fits know the error by its first words.
    c10::throw_out_of_memory(concat("DefaultCPUAllocator: can't allocate memory: ", error.what()));
  }
  if (data == nullptr) return theirs->allocate(allocator, bytes);
  theirs->report_new(theirs->reporter, data, bytes);
  return {data, release, data};
}

void* const* make_table() {
  theirs = &c10::library();
  open_device(Device());  // Opening releases the GIL, which an allocation must not.
  auto& table = *new std::vector<void*>(theirs->table.begin(), theirs->table.end());
  table[Allocator::kHeader + Allocator::kAllocate] = reinterpret_cast<void*>(allocate);
  table[Allocator::kHeader + Allocator::kRawDeleter] = reinterpret_cast<void*>(raw_deleter);
  return &table[Allocator::kHeader];
}

}  // namespace

void check() { c10::library(); }

void serve_cpu() {
  static void* const* const functions = make_table();
  std::atomic_ref(theirs->allocator->functions).store(functions, std::memory_order_release);
}

}  // namespace devhal::detail::torch

// Allocations, virtual memory and copies.

#include "standins/common/memory.h"

#include <cstring>

#include "standins/cuda/state.h"

using namespace standin;
using namespace standin::cuda;

namespace {

int device_at(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, "the location is not a device");
  return context_of(location.id).device;
}

int device_for(const CUmemAllocationProp& properties) {
  refuse_unless(setting("VIRTUAL_MEMORY", 1) != 0, CUDA_ERROR_NOT_SUPPORTED);
  decltype(properties.allocFlags) allowed{};
  if (setting("RDMA", 1) != 0)
    allowed.gpuDirectRDMACapable = properties.allocFlags.gpuDirectRDMACapable;
  require(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED &&
              properties.win32HandleMetaData == nullptr &&
              std::memcmp(&properties.allocFlags, &allowed, sizeof allowed) == 0,
          "the properties are not those of plain device memory");
  return device_at(properties.location);
}

/// What other devices on the bus, such as network cards, can reach.
struct RdmaCapable {
  std::set<CUmemGenericAllocationHandle> handles;
  std::map<CUdeviceptr, bool> mappings;  ///< Every mapping of a handle, by its start.
};

void require_descriptor_type(CUmemAllocationHandleType type) {
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, "the type is not a file descriptor");
}

/// Queues a copy between memory that CUDA knows, each end as one device sees it.
void queue_copy(Queue& queue, int to_device, CUdeviceptr to, int from_device, CUdeviceptr from,
                size_t bytes) {
  require(to + bytes <= from || from + bytes <= to, "the ends of the copy overlap");
  const auto lease = std::make_shared<Lease>();
  std::byte* target = lease->resolve(to_device, to, bytes);
  const std::byte* source = lease->resolve(from_device, from, bytes);
  queue.push("copy", [lease, target, source, bytes] { std::memcpy(target, source, bytes); });
}

}  // namespace

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call(__func__, Needs::context, [&] {
    *total = total_bytes();
    *free = *total - used_bytes(current().device);
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    *address = allocate(current().device, bytes);
    refuse_unless(*address != 0, CUDA_ERROR_OUT_OF_MEMORY);
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    deallocate(current().device, address);
    stall();
  });
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    require(flags == CU_MEMHOSTALLOC_PORTABLE, "the memory would be pinned for one context only");
    *address = reinterpret_cast<void*>(allocate(kPinned, bytes));
    refuse_unless(*address != nullptr, CUDA_ERROR_OUT_OF_MEMORY);
  });
}

CUresult cuMemFreeHost(void* address) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    deallocate(kPinned, reinterpret_cast<std::uintptr_t>(address));
    stall();
  });
}

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags) {
  return call(__func__, Needs::initialization, [&] {
    device_for(*properties);
    *granularity = kGranularity;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment, CUdeviceptr,
                             unsigned long long flags) {
  return call(__func__, Needs::context, [&] {
    require(flags == 0 && (alignment == 0 || kGranularity % alignment == 0),
            "the flags or the alignment are wrong");
    *address = reserve(bytes);
    refuse_unless(*address != 0, CUDA_ERROR_OUT_OF_MEMORY);
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return call(__func__, Needs::context, [&] { unreserve(address, bytes); });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    require(flags == 0, "the flags are not 0");
    const bool shareable = properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
    if (shareable) require_descriptor_type(properties->requestedHandleTypes);
    *handle = create_physical(device_for(*properties), bytes, shareable);
    refuse_unless(*handle != 0, CUDA_ERROR_OUT_OF_MEMORY);
    if (properties->allocFlags.gpuDirectRDMACapable != 0)
      the<RdmaCapable>().handles.insert(*handle);
  });
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return call(__func__, Needs::context, [&] {
    require_descriptor_type(type);
    require(flags == 0, "the flags are not 0");
    *static_cast<int*>(descriptor) = export_physical(handle);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  return call(__func__, Needs::context, [&] {
    require_descriptor_type(type);
    *handle = import_physical(static_cast<int>(reinterpret_cast<std::uintptr_t>(descriptor)));
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call(__func__, Needs::context, [&] {
    release_physical(handle);
    the<RdmaCapable>().handles.erase(handle);
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return call(__func__, Needs::context, [&] {
    require(offset == 0 && flags == 0, "the offset or the flags are not 0");
    map(address, bytes, handle);
    the<RdmaCapable>().mappings[address] = the<RdmaCapable>().handles.contains(handle);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    unmap(address, bytes);
    auto& mappings = the<RdmaCapable>().mappings;
    mappings.erase(mappings.lower_bound(address), mappings.lower_bound(address + bytes));
    stall();
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* access,
                        size_t count) {
  return call(__func__, Needs::context, [&] {
    require(count > 0, "no device is named");
    stall();
    for (size_t i = 0; i < count; ++i) {
      const int device = device_at(access[i].location);
      require(access[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, "the access is partial");
      require(device == owner_of(address) || setting("PEER_ACCESS", 1) != 0,
              "the device cannot reach its peer", CUDA_ERROR_INVALID_DEVICE);
      grant(address, bytes, device);
    }
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  return call(__func__, Needs::initialization, [&] {
    *flags = granted(address, device_at(*location)) ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                    : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  return call(__func__, Needs::initialization, [&] {
    const auto& mappings = the<RdmaCapable>().mappings;
    require(which == CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE && mappings.contains(address),
            "the stand-in knows only whether the start of a mapping is capable of RDMA");
    *static_cast<int*>(value) = mappings.at(address) ? 1 : 0;
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, Needs::context, [&] {
    // CUDA allows these, but may then block the caller behind all of the stream's work.
    require(owner_of(to) != kUnknown && owner_of(from) != kUnknown,
            "an end of the copy is pageable or unmapped, so the copy is not asynchronous");
    require(owner_of(to) != kPinned || owner_of(from) != kPinned,
            "both ends of the copy are on the host, so the copy is not asynchronous");
    submit(stream, [=, device = current().device](Queue& queue) {
      queue_copy(queue, device, to, device, from, bytes);
    });
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  return call(__func__, Needs::context, [&] {
    const auto owned_by = [](CUdeviceptr address, CUcontext context) {
      return owner_of(address) >= 0 && &context_of(owner_of(address)) == context && context->active;
    };
    require(owned_by(to, to_context) && owned_by(from, from_context),
            "an end of the copy does not belong to the context named for it");
    for (CUcontext context : {to_context, from_context}) {
      refuse_unless(context->health.fault == 0, context->health.fault);
    }
    queue_copy(queue_of(stream), to_context->device, to, from_context->device, from, bytes);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  return call(__func__, Needs::context, [&] {
    submit(stream, [=, device = current().device](Queue& queue) {
      const auto lease = std::make_shared<Lease>();
      std::byte* target = lease->resolve(device, address, bytes);
      queue.push("copy", [=, held = lease] { std::memset(target, value, bytes); });
    });
  });
}

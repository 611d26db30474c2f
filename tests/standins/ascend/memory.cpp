#include "standins/common/memory.h"

#include <cstring>

#include "standins/ascend/state.h"

namespace standin::ascend {
namespace {

constexpr std::size_t kHostOffset = 64;  // All the alignment that ACL promises.

struct Properties {
  std::uint32_t handle_type, allocation_type, attribute, id, location_type;
  std::uint64_t reserved;
};

struct Virtual {
  std::map<std::uintptr_t, std::size_t> reservations;
  std::map<std::uint64_t, std::size_t> sizes;
  std::map<std::uintptr_t, std::uint64_t> mapped;
  std::set<std::uint64_t> in_use;
};

void* or_out_of_memory(std::uintptr_t address) {
  if (address == 0) refuse(kOutOfMemory, "Failed to allocate memory.");
  return reinterpret_cast<void*>(address);
}

void check(const Properties* properties) {
  if (setting("VIRTUAL_MEMORY", 1) == 0) throw Refusal{kUnsupported};
  require(properties->handle_type == 0 && properties->allocation_type == 0 &&
              properties->attribute == 4 && properties->location_type == 1 &&
              properties->reserved == 0 && static_cast<int>(properties->id) == current().device,
          "the properties are not those of huge pages on the current device");
}

/// One checked copy, with both ends where the host finds them.
struct Copy {
  Copy(void* target, std::size_t room, const void* source, std::size_t size, int kind)
      : to_owner(owner_of(number(target))), from_owner(owner_of(number(source))), bytes(size) {
    require(bytes != 0 && bytes <= room, "the size is 0, or more than the destination's");
    require(kind == (to_owner >= 0 ? 1 : 0) + (from_owner >= 0 ? 2 : 0),
            "the kind does not match the addresses");
    require(to_owner == current().device || from_owner == current().device,
            "neither end is on the current device");
    to = resolve(to_owner, target);
    from = resolve(from_owner, source);
  }

  std::byte* resolve(int owner, const void* address) {
    if (owner == kUnknown) return reinterpret_cast<std::byte*>(number(address));
    return lease.resolve(owner, number(address), bytes);
  }
  bool between_devices() const {
    return to_owner >= 0 && from_owner >= 0 && to_owner != from_owner;
  }
  void run() const { std::memcpy(to, from, bytes); }

  int to_owner, from_owner;
  std::size_t bytes;
  Lease lease;
  std::byte *to, *from;
};

}  // namespace

ACL_EXPORT int aclrtGetMemInfo(int attribute, std::size_t* free, std::size_t* total) {
  return call(__func__, [&] {
    require(attribute == 1, "the attribute is not ACL_HBM_MEM");
    *total = total_bytes();
    *free = *total - used_bytes(current().device);
  });
}

ACL_EXPORT int aclrtMalloc(void** address, std::size_t bytes, int policy) {
  return call(__func__, [&] {
    require(policy == 0 && bytes != 0, "the size is 0, or the policy is unknown");
    *address = or_out_of_memory(allocate(current().device, (bytes + 31) / 32 * 32 + 32));
  });
}

ACL_EXPORT int aclrtFree(void* address) {
  return call(__func__, [&] { deallocate(current().device, number(address)); });
}

ACL_EXPORT int aclrtMallocHost(void** address, std::size_t bytes) {
  return call(__func__, [&] {
    current();
    require(bytes != 0, "the size is 0");
    *address =
        static_cast<char*>(or_out_of_memory(allocate(kPinned, bytes + kHostOffset))) + kHostOffset;
  });
}

ACL_EXPORT int aclrtFreeHost(void* address) {
  return call(__func__, [&] { deallocate(kPinned, number(address) - kHostOffset); });
}

ACL_EXPORT int aclrtMemcpy(void* to, std::size_t room, const void* from, std::size_t bytes,
                           int kind) {
  return call(__func__, [&] {
    check_health(current());
    const Copy copy(to, room, from, bytes, kind);
    require(!copy.between_devices(), "only aclrtMemcpyAsync copies mapped pages between devices");
    copy.run();  // It waits for no stream.
  });
}

ACL_EXPORT int aclrtMemcpyAsync(void* to, std::size_t room, const void* from, std::size_t bytes,
                                int kind, void* stream) {
  return call(__func__, [&] {
    Queue& queue = queue_of(stream);
    require((number(to) | number(from)) % 64 == 0, "an address is not aligned to 64", 107008);
    const auto copy = std::make_shared<Copy>(to, room, from, bytes, kind);
    require(copy->to_owner != kUnknown && copy->from_owner != kUnknown, "an end is pageable");
    require(!copy->between_devices() ||
                (state().contexts[copy->to_owner].peers.contains(copy->from_owner) &&
                 state().contexts[copy->from_owner].peers.contains(copy->to_owner)),
            "peer access is not enabled both ways");
    require(!copy->between_devices() || !is_310p(), "a 310P is not known to copy between peers");
    queue.push("copy", [copy] { copy->run(); });
  });
}

ACL_EXPORT int aclrtMemGetAllocationGranularity(Properties* properties, int option,
                                                std::size_t* granularity) {
  return call(__func__, [&] {
    check(properties);
    require(option == 0 || option == 1, "the option is unknown");
    *granularity = kGranularity;
  });
}

ACL_EXPORT int aclrtReserveMemAddress(void** base, std::size_t bytes, std::size_t alignment,
                                      void* wanted, std::uint64_t flags) {
  return call(__func__, [&] {
    current();
    require(alignment == 0 && wanted == nullptr && flags <= 1, "a reserved argument is set");
    *base = or_out_of_memory(reserve(bytes));
    the<Virtual>().reservations[number(*base)] = bytes;
  });
}

ACL_EXPORT int aclrtReleaseMemAddress(void* base) {
  return call(__func__,
              [&] { unreserve(number(base), the<Virtual>().reservations[number(base)]); });
}

ACL_EXPORT int aclrtMallocPhysical(void** handle, std::size_t bytes, const Properties* properties,
                                   std::uint64_t flags) {
  return call(__func__, [&] {
    check(properties);
    require(flags == 0, "the flags are not 0");
    *handle = or_out_of_memory(create_physical(current().device, bytes));
    the<Virtual>().sizes[number(*handle)] = bytes;
  });
}

ACL_EXPORT int aclrtFreePhysical(void* handle) {
  return call(__func__, [&] {
    require(!the<Virtual>().in_use.contains(number(handle)), "the handle is still mapped");
    release_physical(number(handle));
    the<Virtual>().sizes.erase(number(handle));
  });
}

ACL_EXPORT int aclrtMapMem(void* address, std::size_t bytes, std::size_t offset, void* handle,
                           std::uint64_t flags) {
  return call(__func__, [&] {
    require(offset == 0 && flags == 0, "a reserved argument is set");
    require(!the<Virtual>().in_use.contains(number(handle)), "the handle is mapped already");
    map(number(address), bytes, number(handle));
    grant(number(address), bytes, current().device);
    the<Virtual>().mapped[number(address)] = number(handle);
    the<Virtual>().in_use.insert(number(handle));
  });
}

ACL_EXPORT int aclrtUnmapMem(void* address) {
  return call(__func__, [&] {
    auto& all = the<Virtual>();
    const auto found = all.mapped.find(number(address));
    require(found != all.mapped.end(), "no mapping starts at the address");
    unmap(found->first, all.sizes[found->second]);
    all.in_use.erase(found->second);
    all.mapped.erase(found);
  });
}

}  // namespace standin::ascend

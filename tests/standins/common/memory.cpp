#include "standins/common/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "standins/common/ledger.h"

namespace standin {
namespace {

constexpr std::size_t kGarbageBytes = 64 << 10;  // Touching every page would be too slow.
constexpr int kNoAccess = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int kNoAccessHere = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;

/// A stretch of one sparse file, which can be mapped anywhere. Shareable memory has a file of its
/// own, which ends with the number of its device.
struct Physical {
  Physical(int owner, std::size_t bytes, int own_file = -1);
  ~Physical();

  int owner;
  std::size_t bytes;
  int own_file;
  off_t offset;
  Counted counted;
};

/// Twice its size is taken from the system: the device's addresses, then the host's view.
struct Reservation {
  std::size_t bytes;
  void* taken;
  std::size_t taken_bytes;
  std::unique_ptr<Counted> counted;
};

struct Space {
  int file = memfd_create("standin", MFD_CLOEXEC);
  off_t file_end = 0;
  std::uint64_t clock = 0;
  std::map<int, std::size_t> used;
  std::map<std::uint64_t, std::shared_ptr<Physical>> handles;
  std::map<std::uintptr_t, Reservation> reservations;
  std::map<std::uintptr_t, std::shared_ptr<Mapping>> mappings;
};

Space& space() { return the<Space>(); }

std::size_t round_up(std::size_t bytes) { return (bytes + kGranularity - 1) & ~(kGranularity - 1); }

Physical::Physical(int owner, std::size_t bytes, int own_file)
    : owner(owner),
      bytes(bytes),
      own_file(own_file),
      offset(own_file >= 0 ? 0 : space().file_end),
      counted(owner == kPinned ? "pinned" : "physical") {
  space().used[owner] += bytes;
  if (own_file >= 0) return;
  space().file_end += static_cast<off_t>(bytes);
  require(ftruncate(space().file, space().file_end) == 0, "the host has no memory file to give");
  static const std::vector<char> garbage(kGarbageBytes, '\xa5');
  require(pwrite(space().file, garbage.data(), garbage.size(), offset) > 0, "the host is full");
}

Physical::~Physical() {
  space().used[owner] -= bytes;
  if (own_file >= 0) {
    close(own_file);
    return;
  }
  fallocate(space().file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
            static_cast<off_t>(bytes));
}

}  // namespace

struct Mapping {
  Lease::Window window;
  std::shared_ptr<Physical> physical;
  bool plain = false;
  std::set<int> devices = {};
  std::uint64_t made = ++space().clock;
  Counted counted{"mapping"};
};

namespace {

std::shared_ptr<Mapping> mapping_at(std::uintptr_t address) {
  auto found = space().mappings.upper_bound(address);
  if (found == space().mappings.begin()) return nullptr;
  --found;
  return address - found->first < found->second->window.bytes ? found->second : nullptr;
}

bool any_mapped(std::uintptr_t address, std::size_t bytes) {
  const auto next = space().mappings.lower_bound(address);
  return mapping_at(address) || (next != space().mappings.end() && next->first < address + bytes);
}

void require_granular(std::uintptr_t address, std::size_t bytes) {
  require(bytes != 0 && (address | bytes) % kGranularity == 0,
          "an address or size is not a multiple of the granularity");
}

std::vector<Mapping*> whole_mappings(std::uintptr_t address, std::size_t bytes) {
  require_granular(address, bytes);
  std::vector<Mapping*> result;
  for (std::uintptr_t at = address; at < address + bytes; at += result.back()->window.bytes) {
    const auto found = space().mappings.find(at);
    require(found != space().mappings.end() && !found->second->plain &&
                at + found->second->window.bytes <= address + bytes,
            "the range is not made of whole mappings");
    result.push_back(found->second.get());
  }
  return result;
}

Mapping& attach(std::uintptr_t address, const std::shared_ptr<Physical>& physical) {
  auto found = space().reservations.upper_bound(address);
  require(found != space().reservations.begin(), "the range is not reserved");
  const auto& [base, reservation] = *--found;
  require(address + physical->bytes <= base + reservation.bytes, "the range is not reserved");
  require(!any_mapped(address, physical->bytes), "the range is already mapped");
  auto* host = reinterpret_cast<std::byte*>(address);
  if (physical->owner != kPinned) host += reservation.bytes;
  const int file = physical->own_file >= 0 ? physical->own_file : space().file;
  require(mmap(host, physical->bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
               physical->offset) != MAP_FAILED,
          "the host has run out of mappings");
  auto& mapping = space().mappings[address];
  mapping.reset(new Mapping{{address, physical->bytes, host}, physical});
  return *mapping;
}

void detach(const Mapping& mapping) {
  const auto found = space().mappings.find(mapping.window.begin);
  require(found->second.use_count() == 1, "queued work still uses the memory");
  require(mmap(mapping.window.host, mapping.physical->bytes, PROT_NONE, kNoAccessHere, -1, 0) !=
              MAP_FAILED,
          "the host has run out of mappings");
  space().mappings.erase(found);
}

}  // namespace

std::size_t total_bytes() { return static_cast<std::size_t>(setting("MEMORY_MIB", 8192)) << 20; }
std::size_t used_bytes(int device) { return space().used[device]; }

int owner_of(std::uintptr_t address) {
  const auto mapping = mapping_at(address);
  return mapping ? mapping->physical->owner : kUnknown;
}

std::uintptr_t allocate(int owner, std::size_t bytes) {
  require(bytes != 0, "the size is 0");
  if (bytes > total_bytes() || used_bytes(owner) + round_up(bytes) > total_bytes()) return 0;
  const std::uintptr_t address = reserve(round_up(bytes));
  if (address == 0) return 0;
  Mapping& mapping = attach(address, std::make_shared<Physical>(owner, round_up(bytes)));
  mapping.window.bytes = bytes;
  mapping.plain = true;
  mapping.devices = {owner};
  return address;
}

void deallocate(int owner, std::uintptr_t address) {
  const auto found = space().mappings.find(address);
  require(found != space().mappings.end() && found->second->plain && owner_of(address) == owner,
          "the address is not that of an allocation of this kind and device");
  const std::size_t bytes = found->second->physical->bytes;
  detach(*found->second);
  unreserve(address, bytes);
}

std::uintptr_t reserve(std::size_t bytes) {
  require_granular(0, bytes);
  if (bytes > SIZE_MAX / 4) return 0;
  const std::size_t taken_bytes = 2 * bytes + kGranularity;
  void* taken = mmap(nullptr, taken_bytes, PROT_NONE, kNoAccess, -1, 0);
  if (taken == MAP_FAILED) return 0;
  const std::uintptr_t base = round_up(reinterpret_cast<std::uintptr_t>(taken));
  space().reservations[base] = {bytes, taken, taken_bytes,
                                std::make_unique<Counted>("reservation")};
  return base;
}

void unreserve(std::uintptr_t base, std::size_t bytes) {
  const auto found = space().reservations.find(base);
  require(found != space().reservations.end() && found->second.bytes == bytes,
          "the range is not a whole reservation");
  require(!any_mapped(base, bytes), "part of the reservation is still mapped");
  munmap(found->second.taken, found->second.taken_bytes);
  space().reservations.erase(found);
}

std::uint64_t create_physical(int device, std::size_t bytes, bool shareable) {
  require_granular(0, bytes);
  if (bytes > total_bytes() || used_bytes(device) + bytes > total_bytes()) return 0;
  const int file = shareable ? memfd_create("standin-shareable", MFD_CLOEXEC) : -1;
  require(!shareable || pwrite(file, &device, sizeof device, static_cast<off_t>(bytes)) > 0,
          "the host is full");
  space().handles[++space().clock] = std::make_shared<Physical>(device, bytes, file);
  return space().clock;
}

int export_physical(std::uint64_t handle) {
  const auto found = space().handles.find(handle);
  require(found != space().handles.end(), "the handle does not exist, or was released");
  require(found->second->own_file >= 0, "the memory was not created shareable");
  return dup(found->second->own_file);
}

std::uint64_t import_physical(int descriptor) {
  int device = 0;
  const off_t bytes = lseek(descriptor, -off_t{sizeof device}, SEEK_END);
  require(bytes > 0 && bytes % kGranularity == 0 &&
              pread(descriptor, &device, sizeof device, bytes) == sizeof device,
          "the descriptor is not one of exported memory");
  space().handles[++space().clock] =
      std::make_shared<Physical>(device, bytes, fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  return space().clock;
}

void release_physical(std::uint64_t handle) {
  require(space().handles.erase(handle) == 1, "the handle does not exist, or was released");
}

void map(std::uintptr_t address, std::size_t bytes, std::uint64_t handle) {
  require_granular(address, bytes);
  const auto found = space().handles.find(handle);
  require(found != space().handles.end(), "the handle does not exist, or was released");
  require(found->second->bytes == bytes, "the size is not that of the handle");
  attach(address, found->second);
}

void unmap(std::uintptr_t address, std::size_t bytes) {
  for (const Mapping* mapping : whole_mappings(address, bytes)) detach(*mapping);
}

void grant(std::uintptr_t address, std::size_t bytes, int device) {
  for (Mapping* mapping : whole_mappings(address, bytes)) mapping->devices.insert(device);
}

bool granted(std::uintptr_t address, int device) {
  const auto mapping = mapping_at(address);
  return mapping && (mapping->physical->owner == kPinned || mapping->devices.contains(device));
}

Lease::Lease() : made_(++space().clock) {}
Lease::~Lease() = default;

Lease::Window Lease::window(int device, std::uintptr_t address) {
  const auto mapping = mapping_at(address);
  require(mapping != nullptr, "work uses an address that is not mapped");
  require(mapping->made < made_, "memory was mapped under work that was already queued");
  require(granted(address, device), "the device was not granted access to the memory");
  if (std::find(held_.begin(), held_.end(), mapping) == held_.end()) held_.push_back(mapping);
  return mapping->window;
}

std::byte* Lease::resolve(int device, std::uintptr_t address, std::size_t bytes) {
  const Window first = window(device, address);
  for (Window last = first; last.begin + last.bytes < address + bytes;) {
    last = window(device, last.begin + last.bytes);
  }
  return first.host + (address - first.begin);
}

}  // namespace standin

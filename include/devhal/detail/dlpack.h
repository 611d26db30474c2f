#pragma once

#include <cstdint>
#include <memory>

#include "devhal/detail/exchange.h"
#include "devhal/dlpack.h"

// The layouts of DLPack's ABI. For the front ends that ship with the library; not a stable
// interface.

namespace devhal::detail::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::uint64_t kReadOnly = 1;
inline constexpr std::uint64_t kCopied = 2;

struct Place {
  std::int32_t type;
  std::int32_t id;
};

struct Element {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
};

/// DLTensor
struct Array {
  void* data;
  Place place;
  std::int32_t rank;
  Element element;
  std::int64_t* shape;
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

/// DLManagedTensor, from before version 1.
struct Legacy {
  Array array;
  void* context;
  void (*deleter)(Legacy* self);
};

/// DLManagedTensorVersioned. In another major version only the first four fields are the same.
struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(Versioned* self);
  std::uint64_t flags;
  Array array;
};

/// All host memory is DLPack's one CPU. Each throws ValueError for a device that the other lacks.
DEVHAL_API Place place_of(Device device);
DEVHAL_API Device device_at(Place place);
/// Whether an array at this place can be imported, which needs the device to be present.
DEVHAL_API bool is_usable(Place place);
/// The device whose exports are at exactly this place. Throws ValueError if there is none.
DEVHAL_API Device export_device(Place place);

/// Each is an Export in DLPack's form, which its deleter ends.
inline Versioned* export_versioned(const Tensor& tensor, std::intptr_t stream) {
  return reinterpret_cast<Versioned*>(to_dlpack(tensor, stream));
}
/// Throws ValueError for a read-only tensor, since this form has no flag for one.
DEVHAL_API Legacy* export_legacy(const Tensor& tensor, std::intptr_t stream);

/// Each leaves the owner to the caller. Throws TypeError for a dtype that devhal lacks, and
/// ValueError for such a device or version.
DEVHAL_API ForeignArray describe(const Array& array);
DEVHAL_API ForeignArray describe(const Versioned& managed);

}  // namespace devhal::detail::dlpack

#include "devhal/detail/dlpack.h"

#include <algorithm>
#include <array>

#include "base/last_error.h"
#include "base/text.h"
#include "devhal/error.h"
#include "runtime/registry.h"

namespace devhal::detail::dlpack {
namespace {

constexpr std::int32_t kCpu = 1;
constexpr std::int32_t kCuda = 2;
constexpr std::int32_t kCudaHost = 3;
constexpr std::int32_t kOpencl = 4;
constexpr std::int32_t kCudaManaged = 13;
constexpr std::int32_t kMostAxes = 64;

/// By DLPack's type code.
constexpr std::array kKinds = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};

Element element_of(DType dtype) {
  constexpr std::array<std::uint8_t, kAllDTypes.size()> kCodes = {6, 0, 1, 0, 0, 2, 4,  2, 2,
                                                                  0, 1, 1, 1, 5, 5, 10, 12};
  return {kCodes[static_cast<std::size_t>(dtype)], static_cast<std::uint8_t>(8 * itemsize(dtype)),
          1};
}

DType dtype_with(Element element) {
  const auto* found = std::ranges::find_if(kAllDTypes, [&](DType dtype) {
    const Element ours = element_of(dtype);
    return ours.code == element.code && ours.bits == element.bits && element.lanes == 1;
  });
  if (found != kAllDTypes.end()) return *found;
  const std::string text = element.code < kKinds.size()
                               ? concat(kKinds[element.code], element.bits)
                               : concat("with DLPack's code ", element.code);
  throw TypeError(concat("from_dlpack: the dtype ", text,
                         element.lanes == 1 ? "" : concat("x", element.lanes),
                         " is not supported; convert the array first"));
}

template <class Managed>
struct Exported {
  Exported(const Tensor& tensor, std::intptr_t stream, Place place)
      : held(tensor, stream), shape(tensor.shape()), strides(shape) {
    std::int64_t step = 1;
    for (std::size_t i = shape.size(); i-- > 0; step *= std::max<std::int64_t>(shape[i], 1)) {
      strides[i] = step;
    }
    const NativeMemory memory = tensor.native_memory();
    managed.array = {reinterpret_cast<void*>(memory.handle),
                     place,
                     static_cast<std::int32_t>(shape.size()),
                     element_of(tensor.dtype()),
                     shape.begin(),
                     strides.begin(),
                     memory.offset};
    managed.context = this;
    managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->context); };
  }

  Export held;
  Shape shape;
  Shape strides;
  Managed managed{};
};

/// Calls an imported array's deleter, if it has been given the array.
struct DeleterGuard {
  ~DeleterGuard() {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  }

  Versioned* managed = nullptr;
};

Tensor import_managed(DLManagedTensorVersioned* managed, std::optional<bool> copy) {
  if (managed == nullptr) throw ValueError("from_dlpack: the array is null");
  auto* const versioned = reinterpret_cast<Versioned*>(managed);
  ForeignArray array = describe(*versioned);
  const auto owner = std::make_shared<DeleterGuard>();
  array.owner = owner;
  Tensor tensor = import_array(std::move(array), copy);
  owner->managed = versioned;  // Only now, so that a refused array stays the caller's.
  return tensor;
}

}  // namespace

Place place_of(Device device) {
  if (device.is_host()) return {kCpu, 0};
  if (device.type() == DeviceType::gpu) return {kCuda, device.id()};
  if (device.type() == DeviceType::opencl) return {kOpencl, device.id()};
  throw ValueError(concat("memory on ", device.str(),
                          " cannot be shared through DLPack; copy it to the CPU first"));
}

Device device_at(Place place) {
  if (place.type == kCpu || place.type == kCudaHost) return {};
  if (place.type == kCuda || place.type == kCudaManaged) return {DeviceType::gpu, place.id};
  if (place.type == kOpencl) return {DeviceType::opencl, place.id};
  throw ValueError(
      concat("DLPack's device type ", place.type,
             " is not supported; copy the array to the CPU, a CUDA or an OpenCL device first"));
}

bool is_usable(Place place) {
  try {
    const QuietErrors quiet;
    const Device device = device_at(place);
    if (!device.is_host() && find_device(device) == nullptr) require_counted(device);
    return true;
  } catch (const ValueError&) {
    return false;
  }
}

Device export_device(Place place) {
  const Device device = device_at(place);
  if (const Place ours = place_of(device); ours.type != place.type || ours.id != place.id) {
    throw ValueError(concat("__dlpack__: devhal has no memory on DLPack's device (", place.type,
                            ", ", place.id, "); ask for (", ours.type, ", ", ours.id, ")"));
  }
  if (!device.is_host() && find_device(device) == nullptr) require_counted(device);
  return device;
}

Legacy* export_legacy(const Tensor& tensor, std::intptr_t stream) {
  if (tensor.is_read_only()) {
    throw ValueError(
        "__dlpack__: the tensor is read-only, which DLPack cannot say before version 1; "
        "pass max_version=(1, 0), or export a copy");
  }
  return &(new Exported<Legacy>(tensor, stream, place_of(tensor.device())))->managed;
}

ForeignArray describe(const Array& array) {
  if (array.rank < 0 || array.rank > kMostAxes || (array.rank != 0 && array.shape == nullptr)) {
    throw ValueError(concat("from_dlpack: the array needs a shape of 0 to ", kMostAxes,
                            " axes; it claims ", array.rank));
  }
  if (array.byte_offset > UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(array.data)) {
    throw ValueError(
        concat("from_dlpack: the byte offset ", array.byte_offset, " reaches beyond all memory"));
  }
  ForeignArray foreign;
  foreign.data = array.data;
  foreign.offset = array.byte_offset;
  foreign.device = device_at(array.place);
  foreign.dtype = dtype_with(array.element);
  foreign.shape = Shape(array.shape, array.shape + array.rank);
  if (array.strides != nullptr) foreign.strides = Shape(array.strides, array.strides + array.rank);
  return foreign;
}

ForeignArray describe(const Versioned& managed) {
  if (managed.major != kMajorVersion) {
    throw ValueError(concat("from_dlpack: the array is in DLPack ", managed.major, ".",
                            managed.minor, ", but devhal reads version ", kMajorVersion));
  }
  ForeignArray foreign = describe(managed.array);
  foreign.read_only = (managed.flags & kReadOnly) != 0;
  return foreign;
}

}  // namespace devhal::detail::dlpack

namespace devhal {

using namespace detail::dlpack;

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, std::intptr_t consumer) {
  Versioned* managed =
      &(new Exported<Versioned>(tensor, consumer, place_of(tensor.device())))->managed;
  managed->major = kMajorVersion;
  managed->minor = tensor.dtype() >= DType::float8_e4m3fn ? 1 : 0;  // When the dtype was added.
  if (tensor.is_read_only()) managed->flags |= kReadOnly;
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  return import_managed(managed, std::nullopt);
}

Tensor from_dlpack_no_copy(DLManagedTensorVersioned* managed) {
  return import_managed(managed, false);
}

}  // namespace devhal

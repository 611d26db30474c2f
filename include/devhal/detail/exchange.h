#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "devhal/export.h"
#include "devhal/stream.h"
#include "devhal/tensor.h"

// For the language front ends that ship with the library. Not a stable interface.

namespace devhal::detail {

/// CUDA's legacy default stream, as DLPack and `__cuda_array_interface__` number it.
inline constexpr std::intptr_t kLegacyStream = 1;
/// In place of a stream: the consumer orders its own work.
inline constexpr std::intptr_t kNoStream = -1;

/// Lets a later import of the tensor's addresses find the tensor. It orders nothing.
DEVHAL_API void note_export(const Tensor& tensor);

/// Until the result is dropped, `decommit` refuses the tensor's bytes, as `sleep` does on an
/// accelerator; both name the `holder`, whose text lives for ever. Null for a tensor that can do
/// neither. Throws DeviceError if the bytes have no memory.
DEVHAL_API std::shared_ptr<void> lend(const Tensor& tensor, const char* holder);

/// For a view that must not stop a `decommit`, but may outlive one: until the result is dropped,
/// the view reads zeros where it would otherwise fault. Null for a tensor that cannot decommit.
DEVHAL_API std::shared_ptr<void> keep_readable(const Tensor& tensor);

/// A copy that is complete on return, so that any stream may use it without a wait.
DEVHAL_API Tensor finished_copy(const Tensor& tensor, Device device);

/// Hands a host tensor's memory to another library: waits for every use of it, as a write on the
/// current stream would, or only for the writes if it is read-only. Throws ValueError for a
/// device's memory, and DeviceError for poison.
DEVHAL_API void* export_to_host(const Tensor& tensor);

/// Hands a GPU tensor to a consumer that never says when it is done. CUDA's legacy stream waits
/// for every use so far, and the memory's free will count as a use there.
/// The result is like that of `lend`, and its end counts as a use there too.
DEVHAL_API std::shared_ptr<void> export_to_legacy_stream(const Tensor& tensor);

/// An export that ends. It keeps the memory alive until then.
class DEVHAL_API Export {
 public:
  /// On a GPU, the consumer's native `stream` waits for every use so far. Otherwise the host does,
  /// as it does in place of the legacy stream on a device that has none.
  Export(Tensor tensor, std::intptr_t stream, const char* holder = "a DLPack consumer");
  /// Counts as a write on that stream, which need not exist any more. Never waits.
  ~Export();
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;

  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  std::shared_ptr<void> loan_;
  std::optional<Stream> consumer_;
};

/// An array in another library's memory.
struct ForeignArray {
  void* data = nullptr;    ///< An address or, where memory has none, a handle.
  std::size_t offset = 0;  ///< Bytes from there to the first element.
  Device device;
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;  ///< In elements. Empty if it is C-contiguous.
  bool read_only = false;
  /// Keeps the memory valid. It is dropped once the last queued use is complete, on any thread
  /// and under no lock.
  std::shared_ptr<void> owner;
};

/// The native stream that a producer must order its work before, if `stream` is to import it.
DEVHAL_API std::intptr_t importing_handle(const Stream& stream);

/// A tensor over the array's memory, or a finished copy if `copy` is true or the array is strided,
/// read-only or misaligned. If `copy` is false, a read-only array gives a read-only tensor, and
/// the other two throw ValueError.
/// On a GPU, the producer has ordered its work before the current stream's `importing_handle`.
DEVHAL_API Tensor import_array(ForeignArray array, std::optional<bool> copy);

}  // namespace devhal::detail

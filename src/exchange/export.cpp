// Handing tensors to other libraries.

#include <array>

#include "base/text.h"
#include "devhal/detail/exchange.h"
#include "pool/presence.h"
#include "pool/reservation.h"
#include "runtime/exports.h"
#include "runtime/selection.h"
#include "stream/capture.h"
#include "stream/work.h"
#include "tensor/internals.h"

namespace devhal::detail {
namespace {

constexpr const char* kExport = "exporting a tensor";
constexpr std::intptr_t kPerThreadStream = 2;

/// One wrapper for each device, since the legacy stream is never destroyed.
const Stream& legacy_stream(Device device) {
  struct Wrapper {
    Stream stream;
    Wrapper* next;
  };
  static std::atomic<Wrapper*> wrappers{nullptr};
  for (const Wrapper* known = wrappers; known != nullptr; known = known->next) {
    if (known->stream.device() == device) return known->stream;
  }
  auto* added = new Wrapper{Stream::from_native(kLegacyStream, device), wrappers};
  while (!wrappers.compare_exchange_weak(added->next, added)) {
  }
  return added->stream;
}

/// The numbers that name default streams are CUDA's.
bool has_legacy_stream(Device device) { return device.type() == DeviceType::gpu; }

Stream consumer_stream(Device device, std::intptr_t handle) {
  if (!has_legacy_stream(device))
    return Stream::from_native(static_cast<std::uintptr_t>(handle), device);
  // CUDA orders every thread's own default stream with the legacy one, in both directions.
  if (handle == kLegacyStream || handle == kPerThreadStream) return legacy_stream(device);
  if (handle <= 0) {
    throw ValueError(concat("exporting a tensor: ", handle, " does not name a CUDA stream; ",
                            "pass 1 for the default stream, or -1 to order nothing"));
  }
  return Stream::from_native(static_cast<std::uintptr_t>(handle), device);
}

/// What another library may do with an export.
Use consumer_use(const Tensor& tensor) {
  return tensor.is_read_only() ? reading(tensor) : writing(tensor);
}

/// The protocols put a consumer after the current stream, so to observers it works there.
void order_before(StreamState& consumer, const Tensor& tensor) {
  if (tensor.size() == 0) return;
  const std::array uses{reading(tensor), consumer_use(tensor)};
  StreamState& current = selected_state(TensorInternals::device(tensor));
  require_host_thread(kExport);
  require_no_capture(kExport);
  notify(&Observer::submitting, current, kExport, uses, Actor::stream);
  begin_access(consumer, kExport, uses, Actor::waiter);
}

}  // namespace

void note_export(const Tensor& tensor) {
  require_no_capture(kExport);
  if (tensor.size() != 0) remember_export(*TensorInternals::block(tensor));
}

std::shared_ptr<void> lend(const Tensor& tensor, const char* holder) {
  if (tensor.size() == 0 || !TensorInternals::block(tensor)->may_lack_memory) return nullptr;
  struct Lent {
    Lent(const Tensor& lent, const char* holder)
        : tensor(lent), loan(kExport, reading(lent), holder) {}
    Tensor tensor;
    Loan loan;
  };
  return std::make_shared<Lent>(tensor, holder);
}

std::shared_ptr<void> keep_readable(const Tensor& tensor) {
  if (tensor.size() == 0) return nullptr;
  Allocation& block = *TensorInternals::block(tensor);
  return block.grows_in_place() ? keep_readable(block) : nullptr;
}

Tensor finished_copy(const Tensor& tensor, Device device) {
  require_no_capture("copying a tensor");
  Tensor copy = empty(tensor.shape(), tensor.dtype(), device);
  copy.copy_(tensor);
  if (copy.size() != 0) finish_uses("copying a tensor", reading(copy));
  return copy;
}

void* export_to_host(const Tensor& tensor) {
  if (!tensor.device().is_host()) {
    throw ValueError(concat("memory on ", tensor.device().str(),
                            " cannot be shared with the host; asnumpy() makes a copy"));
  }
  if (tensor.size() != 0) {
    begin_access(selected_state(TensorInternals::device(tensor)), kExport,
                 std::array{reading(tensor), consumer_use(tensor)}, Actor::host);
  }
  note_export(tensor);
  return tensor.data();
}

std::shared_ptr<void> export_to_legacy_stream(const Tensor& tensor) {
  if (tensor.size() == 0) return nullptr;
  if (TensorInternals::block(tensor)->may_lack_memory) {
    return std::make_shared<Export>(tensor, kLegacyStream,
                                    "a consumer of the Tensor object's __cuda_array_interface__");
  }
  const Stream& legacy = legacy_stream(tensor.device());
  order_before(Internals::state(legacy), tensor);
  remember_export(*TensorInternals::block(tensor), &legacy);
  return nullptr;
}

Export::Export(Tensor tensor, std::intptr_t stream, const char* holder)
    : tensor_(std::move(tensor)), loan_(lend(tensor_, holder)) {
  require_no_capture(kExport);
  const Device device = tensor_.device();
  if (stream == kNoStream) {
    // The consumer orders its own work.
  } else if (device.is_host()) {
    export_to_host(tensor_);
  } else if (stream == kLegacyStream && !has_legacy_stream(device)) {
    StreamState& current = selected_state(TensorInternals::device(tensor_));
    order_before(current, tensor_);
    const Moment moment = moment_of(current);
    host_wait(kExport, current.frontier(), moment);
  } else {
    consumer_ = consumer_stream(device, stream);
    order_before(Internals::state(*consumer_), tensor_);
  }
  note_export(tensor_);
}

Export::~Export() {
  if (consumer_ && tensor_.size() != 0) fence_use(consumer_use(tensor_), *consumer_);
}

}  // namespace devhal::detail

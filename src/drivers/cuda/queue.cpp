#include "drivers/cuda/queue.h"

#include <algorithm>
#include <mutex>

#include "base/text.h"
#include "drivers/cuda/batch.h"
#include "drivers/cuda/program.h"

namespace devhal::detail::cuda {
namespace {

using Kind = CopyEnd::Kind;

class StreamQueue : public Queue {
 public:
  StreamQueue(Gpu& gpu, cu::Stream stream)
      : gpu_(gpu), stream_(stream), equipment_(gpu.take_equipment()) {}
  ~StreamQueue() override { gpu_.equipment.give(std::move(equipment_)); }

  void launch(const BuiltinOp& kernel) override {
    if (Blas::handles(kernel)) {
      return gpu_.blas.multiply(target_, equipment_->blas_workspace, kernel);
    }
    const Current cuda(gpu_.context);
    equipment_->launcher.launch(target_, kernel);
  }

  void launch_kernel(const KernelLaunch& launch) override {
    const Current cuda(gpu_.context);
    CudaProgram::of(launch).launch(target_, launch);
  }

  bool launch_batch(std::unique_ptr<Batch>& batch, const std::function<void()>& give) override {
    if (!batch) batch = std::make_unique<CudaBatch>(gpu_);
    const cu::GraphExec graph =
        static_cast<CudaBatch&>(*batch).graph_for(*equipment_, [&](cu::Stream capturing) {
          target_ = capturing;
          give();
        });
    target_ = stream_;
    if (graph != nullptr) Current(gpu_.context)->cuGraphLaunch(graph, stream_);
    return graph != nullptr;
  }

  void prepare_thread() override { Current(gpu_.context).keep(); }

  void copy(CopyEnd to, CopyEnd from, std::size_t bytes) override {
    const cu::Pointer target = to.address.flat();
    const cu::Pointer source = from.address.flat();
    if (to.kind != Kind::device && from.kind != Kind::device) {
      throw DeviceError("a GPU's stream cannot copy from host memory to host memory");
    }
    if (from.kind == Kind::pageable) {
      return equipment_->staging.upload(stream_, target, from.address.pointer(), bytes);
    }
    if (to.kind == Kind::pageable) {
      return equipment_->staging.download(stream_, to.address.pointer(), source, bytes);
    }
    const Current cuda(gpu_.context);
    if (from.kind != Kind::device || from.device_id == gpu_.context.id()) {
      return cuda->cuMemcpyAsync(target, source, bytes, target_);
    }
    copy_from_peer(target, *Gpu::open(from.device_id), source, bytes);
  }

  bool idle() override {
    const CurrentBesideCapture cuda(gpu_.context);
    return cu::succeeds<cu::Result::not_ready>(cuda->cuStreamQuery, stream_);
  }

  std::shared_ptr<Marker> record(bool timed) override { return gpu_.events.record(stream_, timed); }

  void wait(Marker& marker) override {
    Current(gpu_.context)->cuStreamWaitEvent(stream_, Events::event_of(marker), 0);
  }

  std::uintptr_t native_handle() const override {
    return reinterpret_cast<std::uintptr_t>(stream_);
  }

  std::uint64_t identity() const override { return identity_; }

 protected:
  /// Unlike its handle, a stream's id is never given to another. The context is current.
  std::uint64_t ask_identity() const {
    unsigned long long id = 0;
    return cu::granted(cu::api().cuStreamGetId, stream_, &id) ? id + 1 : 0;
  }
  void identify() { identity_ = ask_identity(); }

  Gpu& gpu_;
  cu::Stream stream_;

 private:
  void copy_from_peer(cu::Pointer to, Gpu& peer, cu::Pointer from, std::size_t bytes) {
    try {
      gpu_.share_memory_with(peer);  // CUDA chooses which of the two does the copy.
      cu::api().cuMemcpyPeerAsync(to, gpu_.context.handle(), from, peer.context.handle(), bytes,
                                  stream_);
    } catch (const FatalDeviceError& fault) {
      StreamQueue::idle();  // Throws if the fault is this device's own.
      throw DeviceError(concat("gpu:", peer.context.id(), " has failed: ", fault.what()));
    }
  }

  cu::Stream target_ = stream_;  ///< Where work goes: another stream while a batch is captured.
  std::unique_ptr<Equipment> equipment_;
  std::uint64_t identity_ = 0;
};

class OwnQueue final : public StreamQueue {
 public:
  OwnQueue(Gpu& gpu, cu::Stream stream) : StreamQueue(gpu, stream) { identify(); }
  ~OwnQueue() override {
    clean_up(gpu_.context, [&](const cu::Api& api) { api.cuStreamDestroy_v2(stream_); });
  }
};

/// Its owner may capture it into a graph at any time. A graph would replay our work long after the
/// memory had gone to other uses, so work is then refused, and nothing else touches the stream.
class BorrowedQueue final : public StreamQueue {
 public:
  BorrowedQueue(Gpu& gpu, cu::Stream stream) : StreamQueue(gpu, stream) {
    refuse_capture();
    identify();
    latest_ = StreamQueue::record(false);
  }

  void launch(const BuiltinOp& kernel) override {
    refuse_capture();
    StreamQueue::launch(kernel);
  }

  void launch_kernel(const KernelLaunch& launch) override {
    refuse_capture();
    StreamQueue::launch_kernel(launch);
  }

  bool launch_batch(std::unique_ptr<Batch>& batch, const std::function<void()>& give) override {
    return !captured() && StreamQueue::launch_batch(batch, give);
  }

  void prepare_thread() override {
    refuse_capture();
    StreamQueue::prepare_thread();
  }

  void copy(CopyEnd to, CopyEnd from, std::size_t bytes) override {
    refuse_capture();
    StreamQueue::copy(to, from, bytes);
  }

  bool idle() override { return captured() ? latest()->poll() : StreamQueue::idle(); }

  std::shared_ptr<Marker> record(bool timed) override {
    if (timed) refuse_capture();
    if (!timed && captured()) return latest();  // The runtime marks all of its work here.
    const std::lock_guard lock(mutex_);
    return latest_ = StreamQueue::record(timed);
  }

  void wait(Marker& marker) override {
    captured() ? block_until_complete(marker) : StreamQueue::wait(marker);
  }

  bool may_vanish() const override { return native_handle() != cu::kLegacyStream; }

  bool replaced() const override {
    const Current cuda(gpu_.context);
    return !captured() && ask_identity() != identity();
  }

  bool captured() const override {
    const Current cuda(gpu_.context);
    auto status = cu::CaptureStatus::none;
    const bool usable = cu::succeeds<cu::Result::stream_capture_implicit>(cuda->cuStreamIsCapturing,
                                                                          stream_, &status);
    return !usable || status != cu::CaptureStatus::none;
  }

 private:
  void refuse_capture() const {
    if (!captured()) return;
    throw DeviceError(
        "the stream is being captured into a CUDA graph, which devhal's work and memory cannot "
        "join; end the capture first, or use another stream");
  }

  std::shared_ptr<Marker> latest() {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

  std::mutex mutex_;
  std::shared_ptr<Marker> latest_;
};

}  // namespace

std::unique_ptr<Queue> create_queue(Gpu& gpu, int priority) {
  const CurrentBesideCapture cuda(gpu.context);
  int least = 0;
  int most_urgent = 0;
  cuda->cuCtxGetStreamPriorityRange(&least, &most_urgent);
  cu::Stream stream = nullptr;
  cuda->cuStreamCreateWithPriority(&stream, cu::kStreamNonBlocking,
                                   std::clamp(priority, most_urgent, least));
  return std::make_unique<OwnQueue>(gpu, stream);
}

std::unique_ptr<Queue> borrow_queue(Gpu& gpu, std::uintptr_t handle) {
  if (handle == cu::kPerThreadStream) {
    throw ValueError(
        "from_native: the handle 2 names a different stream on each thread; pass a "
        "stream that was created, or 0 for the default stream");
  }
  if (handle == 0) handle = cu::kLegacyStream;
  const Current cuda(gpu.context);
  const auto stream = reinterpret_cast<cu::Stream>(handle);
  cu::Context owner = nullptr;
  if (handle == cu::kLegacyStream || points_at_memory(handle)) {
    cu::granted(cuda->cuStreamGetCtx, stream, &owner);
  }
  if (owner != gpu.context.handle()) {
    throw ValueError(concat("from_native: the handle ", handle, " is not a CUDA stream",
                            owner == nullptr ? "" : concat(" of gpu:", gpu.context.id())));
  }
  return std::make_unique<BorrowedQueue>(gpu, stream);
}

}  // namespace devhal::detail::cuda

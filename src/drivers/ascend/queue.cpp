#include "drivers/ascend/queue.h"

#include "base/text.h"
#include "drivers/ascend/copy.h"
#include "drivers/ascend/ops.h"

namespace devhal::detail::ascend {
namespace {

class StreamQueue final : public Queue {
 public:
  StreamQueue(Chip& chip, acl::Stream stream, bool owned)
      : chip_(chip), stream_(stream), owned_(owned) {}
  ~StreamQueue() override {
    if (!owned_) return;
    clean_up(chip_.context, [&](const acl::Api& api) { api.aclrtDestroyStream(stream_); });
  }

  void launch(const BuiltinOp& kernel) override { launch_in({}, kernel); }
  void launch_in(Workspace workspace, const BuiltinOp& kernel) override {
    run_kernel(chip_.context, stream_, workspace, kernel);
  }

  void copy(CopyEnd to, CopyEnd from, std::size_t bytes) override {
    if (can_queue_copy(chip_, to, from)) return queue_copy(chip_, stream_, to, from, bytes);
    if (!idle()) {
      // Not `idle` again: a stream's owner may keep it busy for ever.
      block_until_complete(*record(false));
    }
    copy_now(chip_, to, from, bytes);
  }

  void prepare_thread() override { const Current stays(chip_.context); }

  bool idle() override {
    auto status = acl::StreamStatus::not_ready;
    Current(chip_.context)->aclrtStreamQuery(stream_, &status);
    return status == acl::StreamStatus::complete;
  }

  std::shared_ptr<Marker> record(bool timed) override {
    return chip_.events.record(stream_, timed);
  }
  void wait(Marker& marker) override { chip_.events.wait(stream_, marker); }

  std::uintptr_t native_handle() const override { return address_of(stream_).flat(); }
  /// Destroying a stream waits for its work, so a handle that comes back does no harm.
  std::uint64_t identity() const override { return native_handle(); }
  bool may_vanish() const override { return !owned_; }

 private:
  Chip& chip_;
  acl::Stream stream_;
  bool owned_;
};

}  // namespace

std::unique_ptr<Queue> create_queue(Chip& chip) {
  constexpr std::uint32_t kReservedPriority = 0;  // The manuals allow no other.
  const Current acl(chip.context);
  acl::Stream stream = nullptr;
  acl->aclrtCreateStreamWithConfig(&stream, kReservedPriority, acl::kStreamFastLaunch);
  auto queue = std::make_unique<StreamQueue>(chip, stream, true);
  // Otherwise work goes on after a kernel's fault, and a poll never reports it.
  if (!succeeds<acl::Result::unsupported>(acl->aclrtSetStreamFailureMode, stream,
                                          acl::kStopOnFailure)) {
    acl::tolerate(acl::Result::unsupported);
  }
  return queue;
}

std::unique_ptr<Queue> borrow_queue(Chip& chip, std::uintptr_t handle) {
  const std::string refusal =
      concat("from_native: the handle ", handle,
             " is not a stream that was created on ascend:", chip.context.id());
  if (!points_at_memory(handle)) throw ValueError(refusal);
  auto queue = std::make_unique<StreamQueue>(chip, reinterpret_cast<acl::Stream>(handle), false);
  try {
    queue->record(false);  // ACL checks that the stream is of the current context.
  } catch (const FatalDeviceError&) {
    throw;
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const DeviceError& error) {
    throw ValueError(concat(refusal, " (", error.what(), ")"));
  }
  return queue;
}

}  // namespace devhal::detail::ascend

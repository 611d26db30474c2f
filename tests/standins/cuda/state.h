#pragma once

// A stand-in for libcuda, NVML, NVRTC and cuBLAS, compiled against NVIDIA's own headers.
//
// A wrong context, an unmap under queued work, a missing grant of access, a destroyed stream, a
// call with the GIL held and a leak all count as misuse. Loading a module, freeing memory and
// changing a mapping wait for pending host functions, as they may on a GPU.
//
// Settings, beyond the common ones:
//   DEVICES (2)             how many are installed; CUDA_VISIBLE_DEVICES selects among them
//   DRIVER_VERSION (13000)  and NVRTC_VERSION (13000), as 1000 * major + 10 * minor
//   CAPABILITY              of every device, as 86 for 8.6; by default 80, 90, 80, ...
//   VIRTUAL_MEMORY (1), PEER_ACCESS (1), RDMA (1)
//   QUEUE_DEPTH (1024)      a call that adds to a stream with this much unfinished work blocks
//   REUSE_HANDLE (0)        whether a new stream gets the handle of the last one destroyed
//
// Kinds of queued work: "kernel", "gemm", "copy", "host function". Kinds of live object:
// "context", "stream", "event", "module", "cublas", "program", "nvml", "reservation", "mapping",
// "physical", "pinned", "graph", "executable graph".

// With this, each symbol of the library is declared under its own name.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier)
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "standins/common/ledger.h"
#include "standins/common/queue.h"

/// A device's primary context.
struct CUctx_st {
  int device = 0;
  int capability = 0;
  int references = 0;
  int objects = 0;  ///< Events, modules, graphs and cuBLAS handles.
  std::optional<standin::Counted> active;
  standin::Health health{.misuse_status = CUDA_ERROR_ILLEGAL_ADDRESS};
  std::shared_ptr<standin::Queue> legacy_stream;
  std::vector<standin::Fence> host_functions;         ///< One after each that may be pending.
  std::vector<std::weak_ptr<standin::Queue>> queues;  ///< Those of destroyed streams too.
  std::set<int> peers;  ///< Whose plain allocations this context may use.
};

namespace standin::cuda {

/// Adds a kernel, a copy or a product to a queue. It holds copies of its arguments, and finds their
/// memory each time that it is called, which a graph does at every launch.
using Work = std::function<void(Queue&)>;

/// A capture in the relaxed mode makes a graph. One in the global mode plays another library's: it
/// restricts every thread, it is misuse to add work to it, and its graph is null.
struct Capture {
  bool global = false;
  bool ruined = false;
  std::vector<Work> work = {};
};

struct Stream {
  CUctx_st* context;
  Queue* queue;
  int priority = 0;
  unsigned long long id = 1;  ///< Unlike the handle, never given to another stream.
  std::optional<Capture> capture = {};
};

struct State {
  std::optional<int> initialized_at_depth;
  std::vector<std::unique_ptr<CUctx_st>> contexts;  ///< By ordinal.
  std::map<CUstream, Stream> streams;
  unsigned long long last_stream_id = 1;
  CUstream last_destroyed = nullptr;
};

inline State& state() { return the<State>(); }

/// What an entry point needs before it may be called.
enum class Needs { nothing, initialization, context };

/// Runs an entry point of libcuda. With `Needs::context`, it fails once the context has faulted.
CUresult call(const char* name, Needs needs, const std::function<void()>& body);

/// The calling thread's context.
CUctx_st& current();
CUctx_st& context_of(CUdevice device);
/// A stream of the current context, or its legacy stream for the null and legacy handles.
Stream& stream_of(CUstream handle);
/// The same, for queueing work, which must not end up in a graph. Blocks while the queue is full.
Queue& queue_of(CUstream handle);
/// Queues work on a stream, or adds it to the stream's capture.
void submit(CUstream handle, Work work,
            int status_if_ruined = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
/// For calls that CUDA forbids on every thread while a graph is captured in the global mode.
void require_safe_under_capture();
/// For calls that may wait for the whole device. They wait for its host functions, with which the
/// tests that also run on a GPU hold a stream; the stand-in's own gates do not hold them.
void stall();

/// For calls that take some of the device's memory for CUDA's own use.
bool has_spare_memory();

int installed_devices();
std::string uuid_of(int installed_index);

inline void refuse_unless(bool condition, int status) {
  if (!condition) throw Refusal{status};
}

/// The base of what belongs to the context that was current when it was made.
struct Owned {
  explicit Owned(const char* kind) : context(&current()), counted(kind) { ++context->objects; }
  ~Owned() { --context->objects; }

  void require_current() const {
    require(context == &current(), "the handle belongs to a context that is not current",
            CUDA_ERROR_INVALID_HANDLE);
  }

  CUctx_st* context;
  Counted counted;
};

/// The objects behind one kind of handle, so that a stale handle is caught.
template <class T>
class Handles {
 public:
  T* add(std::unique_ptr<T> object) {
    T* handle = object.get();
    objects_[handle] = std::move(object);
    return handle;
  }
  T& operator[](T* handle) const {
    require(objects_.contains(handle), "the handle does not exist, or was destroyed");
    return *handle;
  }
  void destroy(T* handle) { objects_.erase(&(*this)[handle]); }

 private:
  std::map<T*, std::unique_ptr<T>> objects_;
};

}  // namespace standin::cuda

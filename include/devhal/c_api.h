#ifndef DEVHAL_C_API_H
#define DEVHAL_C_API_H

/* devhal's stable ABI, in C99. Later versions only add functions and constants.
 *
 * A function that can fail returns a status, and then leaves its outputs alone. No pointer may be
 * null unless its comment says so, or it is an array of length 0. Each handle that a function
 * gives is the caller's to free. Any thread may use any handle, and work is queued on the stream
 * that the call names, so nothing but a graph's capture depends on the calling thread.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "devhal/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

typedef struct devhal_stream devhal_stream;
typedef struct devhal_event devhal_event;
typedef struct devhal_buffer devhal_buffer;
typedef struct devhal_tensor devhal_tensor;
typedef struct devhal_access devhal_access;
typedef struct devhal_kernel devhal_kernel;
typedef struct devhal_graph devhal_graph;
typedef struct devhal_mem_pool devhal_mem_pool;
typedef struct devhal_trace devhal_trace;
typedef struct devhal_trace_range devhal_trace_range;
struct DLManagedTensorVersioned;

typedef int32_t devhal_status;
enum {
  DEVHAL_OK = 0,
  DEVHAL_VALUE_ERROR = 1,
  DEVHAL_TYPE_ERROR = 2,
  DEVHAL_INDEX_ERROR = 3,
  DEVHAL_OVERFLOW_ERROR = 4,
  DEVHAL_TIMEOUT = 5,
  DEVHAL_DEVICE_ERROR = 6,
  DEVHAL_OUT_OF_MEMORY = 7,
  DEVHAL_OTHER_ERROR = 8,
  DEVHAL_RACE = 9 /* Only with the setting hazards=check. */
};

/* A device is a type and an id. */
typedef int32_t devhal_device_type;
enum {
  DEVHAL_CPU = 1,
  DEVHAL_GPU = 2,
  DEVHAL_CPU_PINNED = 3,
  DEVHAL_CPU_SHARED = 5,
  DEVHAL_ASCEND = 7,
  DEVHAL_OPENCL = 8
};

typedef int32_t devhal_dtype;
enum {
  DEVHAL_BOOL = 0,
  DEVHAL_INT8 = 1,
  DEVHAL_UINT8 = 2,
  DEVHAL_INT32 = 3,
  DEVHAL_INT64 = 4,
  DEVHAL_FLOAT16 = 5,
  DEVHAL_BFLOAT16 = 6,
  DEVHAL_FLOAT32 = 7,
  DEVHAL_FLOAT64 = 8,
  /* The storage dtypes, which have no arithmetic. The integers among them are cast and filled;
   * the others are only filled with 0. */
  DEVHAL_INT16 = 9,
  DEVHAL_UINT16 = 10,
  DEVHAL_UINT32 = 11,
  DEVHAL_UINT64 = 12,
  DEVHAL_COMPLEX64 = 13,
  DEVHAL_COMPLEX128 = 14,
  DEVHAL_FLOAT8_E4M3FN = 15,
  DEVHAL_FLOAT8_E5M2 = 16
};

typedef int32_t devhal_unary_op;
enum { DEVHAL_NEG = 0, DEVHAL_ABS = 1, DEVHAL_EXP = 2, DEVHAL_RELU = 3 };

typedef int32_t devhal_binary_op;
enum { DEVHAL_ADD = 16, DEVHAL_SUB = 17, DEVHAL_MUL = 18, DEVHAL_DIV = 19, DEVHAL_MAXIMUM = 20 };

/* One argument of a kernel: {DEVHAL_ARGUMENT_FLOAT, {.real = 2.0}}. */
typedef int32_t devhal_argument_kind;
enum {
  DEVHAL_ARGUMENT_TENSOR = 0,
  DEVHAL_ARGUMENT_BOOL = 1,
  DEVHAL_ARGUMENT_INT = 2,
  DEVHAL_ARGUMENT_UINT = 3,
  DEVHAL_ARGUMENT_FLOAT = 4
};
typedef struct devhal_argument {
  devhal_argument_kind kind;
  union {
    const devhal_tensor* tensor;
    int64_t integer; /* Also for a bool, which is true unless this is 0. */
    uint64_t unsigned_integer;
    double real;
  } value;
} devhal_argument;

/* What a kernel's body runs once for. With DEVHAL_GRID_ONLY, the call gives just a native grid. */
typedef int32_t devhal_launch_unit;
enum { DEVHAL_ITEMS = 0, DEVHAL_GROUPS = 1, DEVHAL_GRID_ONLY = 2 };

/* These two return 0, or anything else to fail. */
typedef int (*devhal_host_function)(void* context);
typedef int (*devhal_native_function)(void* context, uintptr_t native);
typedef void (*devhal_release_function)(void* context);

/* NOLINTEND(modernize-use-using) */

/* As a timeout, in place of a number of seconds. */
#define DEVHAL_FOREVER (-1.0)

/* "0.1.0" */
DEVHAL_API const char* devhal_version(void);
/* The message of this thread's latest failure, or "". It lasts until that thread's next one. */
DEVHAL_API const char* devhal_last_error(void);

/* Devices. None of the first four opens one. */

/* The default device of the process, or that of an enclosing C++ guard or Python block. */
DEVHAL_API devhal_status devhal_current_device(devhal_device_type* type, int32_t* id);
DEVHAL_API devhal_status devhal_set_device(devhal_device_type type, int32_t id);
/* 0 if there is no driver for the type. */
DEVHAL_API devhal_status devhal_device_count(devhal_device_type type, int32_t* count);
/* Writes at most `size` bytes, the last of them 0. */
DEVHAL_API devhal_status devhal_device_name(devhal_device_type type, int32_t id, char* name,
                                            size_t size);
DEVHAL_API devhal_status devhal_device_synchronize(devhal_device_type type, int32_t id,
                                                   double timeout);

/* Settings, as text: ("memory_limit", "2GiB"). The first form is for every device. */

DEVHAL_API devhal_status devhal_configure(const char* key, const char* value);
DEVHAL_API devhal_status devhal_configure_device(devhal_device_type type, int32_t id,
                                                 const char* key, const char* value);

/* Memory, in bytes. */

enum {
  DEVHAL_STAT_ALLOCATED = 0,
  DEVHAL_STAT_PENDING = 1,
  DEVHAL_STAT_IDLE = 2,
  DEVHAL_STAT_RESERVED = 3,
  DEVHAL_STAT_PEAK_ALLOCATED = 4,
  DEVHAL_STAT_PEAK_RESERVED = 5,
  DEVHAL_STAT_LIMIT = 6
};
/* The first `count` statistics of one moment. Any that this version lacks are 0. */
DEVHAL_API devhal_status devhal_memory_stats(devhal_device_type type, int32_t id, size_t* values,
                                             size_t count);
/* The driver's view of the device. */
DEVHAL_API devhal_status devhal_memory_info(devhal_device_type type, int32_t id, size_t* free_bytes,
                                            size_t* total_bytes);
DEVHAL_API devhal_status devhal_reset_peaks(devhal_device_type type, int32_t id);
DEVHAL_API devhal_status devhal_empty_cache(devhal_device_type type, int32_t id);

/* Streams. Freeing one does not wait: its work still runs. */

/* A lower priority number is more urgent. The name, for messages, may be null. */
DEVHAL_API devhal_status devhal_stream_create(devhal_device_type type, int32_t id, int32_t priority,
                                              const char* name, devhal_stream** stream);
DEVHAL_API devhal_status devhal_stream_default(devhal_device_type type, int32_t id,
                                               devhal_stream** stream);
/* The stream of an enclosing C++ guard or Python block, else the default one. */
DEVHAL_API devhal_status devhal_stream_current(devhal_device_type type, int32_t id,
                                               devhal_stream** stream);
/* Wraps a vendor's stream, which must outlive the work queued through the wrapper. */
DEVHAL_API devhal_status devhal_stream_from_native(devhal_device_type type, int32_t id,
                                                   uintptr_t native, devhal_stream** stream);
DEVHAL_API devhal_status devhal_stream_free(devhal_stream* stream);

DEVHAL_API devhal_status devhal_stream_device(const devhal_stream* stream, devhal_device_type* type,
                                              int32_t* id);
/* Unique on its device. The default stream's is 0. */
DEVHAL_API devhal_status devhal_stream_id(const devhal_stream* stream, uint64_t* id);
/* The vendor's handle, once it has been given all queued work. 0 on CPU. */
DEVHAL_API devhal_status devhal_stream_native(const devhal_stream* stream, uintptr_t* native);
DEVHAL_API devhal_status devhal_stream_query(const devhal_stream* stream, bool* complete);
/* True while the queue is at most half full. Queueing work on a full one blocks. */
DEVHAL_API devhal_status devhal_stream_has_room(const devhal_stream* stream, bool* has_room);
/* Reports the failures of the work that it waits for. */
DEVHAL_API devhal_status devhal_stream_synchronize(const devhal_stream* stream, double timeout);

/* Each makes later work run after something, and does not block: an event's latest record, the
 * work queued on another stream, or the queued writes to a tensor. */
DEVHAL_API devhal_status devhal_stream_wait_event(const devhal_stream* stream,
                                                  const devhal_event* event);
DEVHAL_API devhal_status devhal_stream_wait_stream(const devhal_stream* stream,
                                                   const devhal_stream* other);
DEVHAL_API devhal_status devhal_stream_wait_tensor(const devhal_stream* stream,
                                                   const devhal_tensor* tensor);

/* Runs a function on the stream's thread, ordered like an op on the tensors. They are in host
 * memory, which stays valid until it returns. It may not queue work or wait for any.
 * `context` and `release` may be null. If this call succeeds, `release` is called once, later,
 * even if the function is skipped because of an earlier failure. A captured function runs at every
 * replay, and `release` is called when the graph and its replays are gone, or at a cancel. */
DEVHAL_API devhal_status devhal_stream_launch(const devhal_stream* stream,
                                              devhal_host_function function, void* context,
                                              devhal_release_function release,
                                              devhal_tensor* const* reads, size_t read_count,
                                              devhal_tensor* const* writes, size_t write_count);
/* The same, with a name for traces, dumps and messages. Here and below, a name may be null. */
DEVHAL_API devhal_status devhal_stream_launch_named(const devhal_stream* stream,
                                                    devhal_host_function function, void* context,
                                                    devhal_release_function release,
                                                    devhal_tensor* const* reads, size_t read_count,
                                                    devhal_tensor* const* writes,
                                                    size_t write_count, const char* name);
/* The same for a function that queues work on the vendor's stream `native`, so the tensors may be
 * on the stream's device. On CPU, `native` is 0, and the function does the work itself. */
DEVHAL_API devhal_status devhal_stream_enqueue(const devhal_stream* stream,
                                               devhal_native_function function, void* context,
                                               devhal_release_function release,
                                               devhal_tensor* const* reads, size_t read_count,
                                               devhal_tensor* const* writes, size_t write_count,
                                               const char* name);

/* Work that the caller queues on `native` between a begin and its end is ordered like an op on the
 * tensors. On CPU, `native` is 0: the begin waits, and the caller does the work itself.
 * devhal_access_end frees the handle. */
DEVHAL_API devhal_status devhal_access_begin(const devhal_stream* stream,
                                             devhal_tensor* const* reads, size_t read_count,
                                             devhal_tensor* const* writes, size_t write_count,
                                             uintptr_t* native, devhal_access** access);
DEVHAL_API devhal_status devhal_access_begin_named(const devhal_stream* stream,
                                                   devhal_tensor* const* reads, size_t read_count,
                                                   devhal_tensor* const* writes, size_t write_count,
                                                   const char* name, uintptr_t* native,
                                                   devhal_access** access);
DEVHAL_API devhal_status devhal_access_end(devhal_access* access);
/* In place of devhal_access_end, if the work failed: what it should have written is poisoned. */
DEVHAL_API devhal_status devhal_access_fail(devhal_access* access);

/* Events. One that was never recorded is complete. */

#define DEVHAL_EVENT_TIMING 1U
#define DEVHAL_EVENT_BLOCKING 2U
DEVHAL_API devhal_status devhal_event_create(uint32_t flags, devhal_event** event);
DEVHAL_API devhal_status devhal_event_free(devhal_event* event);
DEVHAL_API devhal_status devhal_event_record(devhal_event* event, const devhal_stream* stream);
DEVHAL_API devhal_status devhal_event_query(const devhal_event* event, bool* complete);
DEVHAL_API devhal_status devhal_event_synchronize(const devhal_event* event, double timeout);
/* Both are timed and complete. The result is signed. */
DEVHAL_API devhal_status devhal_event_elapsed(const devhal_event* start, const devhal_event* end,
                                              double* milliseconds);

/* Raw memory. No queued work uses a new buffer. */

/* The device is the stream's, or host memory of any kind. The buffer's free counts as a use on
 * this stream, and on the freeing thread's current one. Declare other uses through a view. */
DEVHAL_API devhal_status devhal_buffer_create(const devhal_stream* stream, devhal_device_type type,
                                              int32_t id, size_t bytes, devhal_buffer** buffer);
DEVHAL_API devhal_status devhal_buffer_free(devhal_buffer* buffer);
/* The address is null if the size is 0, and on OpenCL: ask for a view's native memory. */
DEVHAL_API devhal_status devhal_buffer_data(const devhal_buffer* buffer, void** data,
                                            size_t* bytes);
/* A uint8 tensor over all of it, which keeps the memory alive. */
DEVHAL_API devhal_status devhal_buffer_view(const devhal_buffer* buffer, devhal_tensor** view);

/* Plain pointers in stream order, as cudaMallocAsync gives them. The memory is the stream's
 * device's, for work that is queued on that stream from now on. 0 bytes give null. */
DEVHAL_API devhal_status devhal_allocate(size_t bytes, const devhal_stream* stream, void** pointer);
/* Frees it after the work queued on the stream so far, and does not wait. Null is ignored; a
 * foreign pointer or a second free is a DEVHAL_VALUE_ERROR. */
DEVHAL_API devhal_status devhal_deallocate(void* pointer, const devhal_stream* stream);
/* Makes the free also come after the work that is queued on this stream by that time. */
DEVHAL_API devhal_status devhal_record_stream(void* pointer, const devhal_stream* stream);

/* Tensors: C-contiguous arrays. Freeing one does not wait, and queued work is unharmed. */

DEVHAL_API devhal_status devhal_tensor_empty(devhal_device_type type, int32_t id,
                                             devhal_dtype dtype, const int64_t* shape, size_t rank,
                                             devhal_tensor** tensor);
/* Addresses with no memory. Only a kernel may be given bytes that are not committed, and it must
 * not touch them; other work gives DEVHAL_DEVICE_ERROR. */
DEVHAL_API devhal_status devhal_tensor_empty_uncommitted(devhal_device_type type, int32_t id,
                                                         devhal_dtype dtype, const int64_t* shape,
                                                         size_t rank, devhal_tensor** tensor);
/* Gives the bytes of a view of such a tensor memory, at the same address. */
DEVHAL_API devhal_status devhal_tensor_commit(const devhal_tensor* tensor);
/* Gives that memory up, without waiting. */
DEVHAL_API devhal_status devhal_tensor_decommit(const devhal_tensor* tensor);
/* Copies host memory. Complete on return. */
DEVHAL_API devhal_status devhal_tensor_from_host(devhal_device_type type, int32_t id,
                                                 devhal_dtype dtype, const int64_t* shape,
                                                 size_t rank, const void* data,
                                                 devhal_tensor** tensor);
DEVHAL_API devhal_status devhal_tensor_free(devhal_tensor* tensor);

DEVHAL_API devhal_status devhal_tensor_device(const devhal_tensor* tensor, devhal_device_type* type,
                                              int32_t* id);
DEVHAL_API devhal_status devhal_tensor_dtype(const devhal_tensor* tensor, devhal_dtype* dtype);
/* The extents last as long as the handle. */
DEVHAL_API devhal_status devhal_tensor_shape(const devhal_tensor* tensor, const int64_t** shape,
                                             size_t* rank);
/* An address on its device, or null on OpenCL. Asking orders nothing: use it in a launch or under
 * an access. */
DEVHAL_API devhal_status devhal_tensor_data(const devhal_tensor* tensor, void** data,
                                            size_t* bytes);
/* On OpenCL, whose memory has no addresses, a `cl_mem` and a byte offset. Else the address and 0.
 */
DEVHAL_API devhal_status devhal_tensor_native_memory(const devhal_tensor* tensor, uintptr_t* handle,
                                                     size_t* offset);

/* Views, which share memory. One extent may be -1. A slice is rows [begin, end). */
DEVHAL_API devhal_status devhal_tensor_reshape(const devhal_tensor* tensor, const int64_t* shape,
                                               size_t rank, devhal_tensor** view);
DEVHAL_API devhal_status devhal_tensor_slice(const devhal_tensor* tensor, int64_t begin,
                                             int64_t end, devhal_tensor** view);
/* The same bytes as another dtype. The last axis scales. */
DEVHAL_API devhal_status devhal_tensor_view(const devhal_tensor* tensor, devhal_dtype dtype,
                                            devhal_tensor** view);

/* DLPack 1.x. For a GPU tensor, CUDA's stream `consumer` (1 is the default one) waits for all
 * queued uses; for host memory, this call does. On OpenCL a `cl_command_queue` waits or, for 1,
 * this call. If `consumer` is -1, nothing waits. */
DEVHAL_API devhal_status devhal_tensor_to_dlpack(const devhal_tensor* tensor, intptr_t consumer,
                                                 struct DLManagedTensorVersioned** managed);
/* The producer's work is ordered before `stream`. A strided or read-only array is copied. If this
 * call succeeds, the deleter is called once, on any thread, when no queued work uses the array. */
DEVHAL_API devhal_status devhal_tensor_from_dlpack(const devhal_stream* stream,
                                                   struct DLManagedTensorVersioned* managed,
                                                   devhal_tensor** tensor);

/* Tensors that several processes of one user share. */

/* A copy that can be sent, complete on return, or a view if the tensor is shared already. Host
 * memory goes to DEVHAL_CPU_SHARED, on a stream of CPU 0. A GPU's stays there. */
DEVHAL_API devhal_status devhal_tensor_share_memory(const devhal_stream* stream,
                                                    const devhal_tensor* tensor,
                                                    devhal_tensor** shared);
DEVHAL_API devhal_status devhal_tensor_is_shared(const devhal_tensor* tensor, bool* is_shared);
/* Waits for the queued uses of a shared tensor, and writes a message of `size` bytes to pass to
 * another process. `capacity` is the room at `message`: DEVHAL_MESSAGE_CAPACITY or more. */
#define DEVHAL_MESSAGE_CAPACITY 1024U
DEVHAL_API devhal_status devhal_tensor_send(const devhal_tensor* tensor, void* message,
                                            size_t capacity, size_t* size);
/* A tensor over the memory that was sent. A message is good for one call. */
DEVHAL_API devhal_status devhal_tensor_receive(const void* message, size_t size,
                                               devhal_tensor** tensor);

/* Ops. The stream belongs to the tensors' device. Each op runs after the conflicting work of other
 * streams, with NumPy 2's broadcasting and promotion. */

/* Reads into exactly `bytes` of host memory, and waits for that. */
DEVHAL_API devhal_status devhal_read(const devhal_stream* stream, const devhal_tensor* tensor,
                                     void* destination, size_t bytes);
/* Casts and broadcasts. Between devices, the stream is the target's, unless only the source is on
 * an accelerator. */
DEVHAL_API devhal_status devhal_copy(const devhal_stream* stream, devhal_tensor* target,
                                     const devhal_tensor* source);
DEVHAL_API devhal_status devhal_fill_float(const devhal_stream* stream, devhal_tensor* target,
                                           double value);
DEVHAL_API devhal_status devhal_fill_int(const devhal_stream* stream, devhal_tensor* target,
                                         int64_t value);
DEVHAL_API devhal_status devhal_cast(const devhal_stream* stream, const devhal_tensor* x,
                                     devhal_dtype dtype, devhal_tensor** result);
DEVHAL_API devhal_status devhal_unary(const devhal_stream* stream, devhal_unary_op op,
                                      const devhal_tensor* x, devhal_tensor** result);
DEVHAL_API devhal_status devhal_binary(const devhal_stream* stream, devhal_binary_op op,
                                       const devhal_tensor* a, const devhal_tensor* b,
                                       devhal_tensor** result);
/* With a number, which takes the tensor's dtype if it can. */
DEVHAL_API devhal_status devhal_binary_float(const devhal_stream* stream, devhal_binary_op op,
                                             const devhal_tensor* x, double number,
                                             bool number_first, devhal_tensor** result);
DEVHAL_API devhal_status devhal_binary_int(const devhal_stream* stream, devhal_binary_op op,
                                           const devhal_tensor* x, int64_t number,
                                           bool number_first, devhal_tensor** result);
/* a += b, and so on. Not for DEVHAL_MAXIMUM. */
DEVHAL_API devhal_status devhal_update(const devhal_stream* stream, devhal_binary_op op,
                                       devhal_tensor* a, const devhal_tensor* b);
/* Over every axis if `axis_count` is 0. */
DEVHAL_API devhal_status devhal_sum(const devhal_stream* stream, const devhal_tensor* x,
                                    const int64_t* axes, size_t axis_count, bool keep_axes,
                                    devhal_tensor** result);
/* A transpose swaps an operand's last two axes. */
DEVHAL_API devhal_status devhal_matmul(const devhal_stream* stream, const devhal_tensor* a,
                                       const devhal_tensor* b, bool transpose_a, bool transpose_b,
                                       devhal_tensor** result);

/* Kernels, in the language of docs/kernels.md. Freeing one leaves its queued calls unharmed. */

/* Checks the signature, and compiles nothing. `header` holds helper functions, and `cpu`, `cuda`
 * and `opencl` are bodies for one target. All but the signature may be null, if there is a body. */
DEVHAL_API devhal_status devhal_kernel_create(const char* signature, const char* body,
                                              const char* header, const char* cpu, const char* cuda,
                                              const char* opencl, devhal_kernel** kernel);
DEVHAL_API devhal_status devhal_kernel_free(devhal_kernel* kernel);
/* The name lasts as long as the handle. */
DEVHAL_API devhal_status devhal_kernel_name(const devhal_kernel* kernel, const char** name);
/* Queues `count` items or groups, like an op. The first call for a device and dtypes waits for the
 * compiler. `grid` and `block` are null, or three extents each for a body of CUDA's or OpenCL's
 * own; a device that runs another body ignores them. */
DEVHAL_API devhal_status devhal_kernel_call(const devhal_stream* stream,
                                            const devhal_kernel* kernel,
                                            const devhal_argument* arguments, size_t argument_count,
                                            devhal_launch_unit unit, int64_t count,
                                            const int64_t* grid, const int64_t* block);

/* Graphs: work that is recorded once, and replayed as one piece. A graph keeps alive the tensors
 * that it uses. Freeing one does not wait, and cancels its capture if that is under way. */

DEVHAL_API devhal_status devhal_graph_create(devhal_graph** graph);
DEVHAL_API devhal_status devhal_graph_free(devhal_graph* graph);
/* From now on this thread's work, on any streams of one device, is recorded instead of run. A call
 * that waits for work or reaches its memory gives DEVHAL_DEVICE_ERROR, and the capture goes on. */
DEVHAL_API devhal_status devhal_graph_begin(devhal_graph* graph);
/* The tensors that were both made and freed in the capture share one block. If this call fails,
 * the capture is cancelled. */
DEVHAL_API devhal_status devhal_graph_end(devhal_graph* graph);
/* Forgets the capture that is under way, if there is one. Another may begin. */
DEVHAL_API devhal_status devhal_graph_cancel(devhal_graph* graph);
DEVHAL_API devhal_status devhal_graph_replay(const devhal_stream* stream,
                                             const devhal_graph* graph);
/* The size of the block that holds the temporaries. */
DEVHAL_API devhal_status devhal_graph_nbytes(const devhal_graph* graph, size_t* bytes);
/* Where its work runs. The type and the id are 0 if it has none. */
DEVHAL_API devhal_status devhal_graph_device(const devhal_graph* graph, devhal_device_type* type,
                                             int32_t* id);
/* For a language that runs many tasks on a thread. This thread's later calls are those of `task`,
 * which is any number, or of no task if it is 0. A capture records only the calls that have both
 * the thread and the task of its begin. */
DEVHAL_API devhal_status devhal_name_running_task(uintptr_t task);

/* MemPools: groups of tensors with statistics and a limit of their own, which can give up their
 * memory and keep their addresses. A pool's tensors may outlive its handle. */

/* An allocator in place of the driver's. `devhal::PluggableAllocator` has the rules. */
typedef void* (*devhal_alloc_function)(size_t bytes, int device_id, void* native_stream);
typedef void (*devhal_free_function)(void* pointer, size_t bytes, void* native_stream);

/* The name may be null, and so may both functions. A `limit` of SIZE_MAX is none. */
DEVHAL_API devhal_status devhal_mem_pool_create(const char* name, size_t limit,
                                                devhal_alloc_function alloc_function,
                                                devhal_free_function free_function,
                                                devhal_mem_pool** pool);
DEVHAL_API devhal_status devhal_mem_pool_free(devhal_mem_pool* pool);
/* From now on this thread's new tensors, buffers and pointers come from the pool, or with null from
 * none. */
DEVHAL_API devhal_status devhal_use_mem_pool(const devhal_mem_pool* pool);
/* As `devhal_memory_stats` does. */
DEVHAL_API devhal_status devhal_mem_pool_stats(const devhal_mem_pool* pool, size_t* values,
                                               size_t count);
DEVHAL_API devhal_status devhal_mem_pool_reset_peaks(const devhal_mem_pool* pool);
/* Waits for the queued uses of its tensors, and gives their pages to the system. Unless `keep` is
 * set, their contents are poisoned. If this or a wake fails, nothing has changed. */
DEVHAL_API devhal_status devhal_mem_pool_sleep(const devhal_mem_pool* pool, int32_t keep);
DEVHAL_API devhal_status devhal_mem_pool_wake(const devhal_mem_pool* pool);
DEVHAL_API devhal_status devhal_mem_pool_is_asleep(const devhal_mem_pool* pool, int32_t* asleep);

/* A trace records every stream and thread, as a timeline for Perfetto. One can be on at a time. */

/* Events beyond `limit` bytes of memory are dropped. 0 gives the default limit. */
DEVHAL_API devhal_status devhal_trace_start(const char* path, size_t limit, devhal_trace** trace);
/* Waits for the work queued so far, and writes the file; what is unfinished after `timeout` is left
 * out. Even if this fails, the trace ends and the handle is freed. */
DEVHAL_API devhal_status devhal_trace_stop(devhal_trace* trace, double timeout);
/* Names the time between these two calls, if a trace is on. The second frees the handle. */
DEVHAL_API devhal_status devhal_trace_range_begin(const char* label, devhal_trace_range** range);
DEVHAL_API devhal_status devhal_trace_range_end(devhal_trace_range* range);

/* Writes the blocks and segments of every open device, as JSON for `devhal view`. With the setting
 * memory_history, the file also has their call sites and the latest events. */
DEVHAL_API devhal_status devhal_save_memory_snapshot(const char* path);

#ifdef __cplusplus
}
#endif

#endif

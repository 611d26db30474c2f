#ifndef DEVHAL_C_API_H
#define DEVHAL_C_API_H

/* devhal's stable ABI, in C99. Later versions only add functions and constants.
 *
 * A function that can fail returns a status, and then leaves its outputs alone. No pointer may be
 * null unless its comment says so, or it is an array of length 0. Each handle that a function
 * gives is the caller's to free. Any thread may use any handle. Work is queued on the stream that
 * the call names, which must belong to its tensors' device, and runs after the conflicting work of
 * other streams. Only a graph's capture, the selected MemPool and the last error belong to the
 * calling thread.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "devhal/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

/** A queue of work on one device, which runs in order. */
typedef struct devhal_stream devhal_stream;

/** A place in a stream, which can be waited for and timed. */
typedef struct devhal_event devhal_event;

/** Raw bytes from a device's pool. */
typedef struct devhal_buffer devhal_buffer;

/** A C-contiguous array on one device. */
typedef struct devhal_tensor devhal_tensor;

/** An open `devhal_access_begin`, during which the caller queues work of its own. */
typedef struct devhal_access devhal_access;

/** A function that is compiled from one source for CPU, CUDA or OpenCL. */
typedef struct devhal_kernel devhal_kernel;

/**
 * Work that is recorded once and replayed as one piece. A graph keeps alive the tensors that it
 * uses. It does not know of plain pointers, so keep those allocated until its last replay is
 * queued.
 */
typedef struct devhal_graph devhal_graph;

/**
 * A group of tensors with its own statistics and limit, which can give up its memory and keep its
 * addresses.
 */
typedef struct devhal_mem_pool devhal_mem_pool;

/** A running recording of every stream and thread, as a timeline for Perfetto. */
typedef struct devhal_trace devhal_trace;

/** A named span of time in a trace, which has begun and not ended. */
typedef struct devhal_trace_range devhal_trace_range;

struct DLManagedTensorVersioned;

/**
 * What a call returns: `DEVHAL_OK`, or the kind of failure. A call that fails leaves its outputs
 * alone, and `devhal_last_error` gives its message.
 */
typedef int32_t devhal_status;

/** The values of `devhal_status`. */
enum {
  DEVHAL_OK = 0,             /**< The call succeeded. */
  DEVHAL_VALUE_ERROR = 1,    /**< An argument is null or has a wrong value. */
  DEVHAL_TYPE_ERROR = 2,     /**< A dtype or a kind of argument does not suit the call. */
  DEVHAL_INDEX_ERROR = 3,    /**< An index is out of range. */
  DEVHAL_OVERFLOW_ERROR = 4, /**< An integer does not fit the dtype that it must take. */
  DEVHAL_TIMEOUT = 5,        /**< A wait ran out of time. The work goes on. */
  DEVHAL_DEVICE_ERROR = 6,   /**< Queued work failed, or the device cannot do what was asked. */
  DEVHAL_OUT_OF_MEMORY = 7,  /**< Memory ran out, or a limit on it was reached. */
  DEVHAL_OTHER_ERROR = 8,    /**< Any other failure. */
  DEVHAL_RACE = 9            /**< The setting `hazards=check` found work that no wait orders. */
};

/** A kind of device. A device is named by a type and an id, such as `DEVHAL_GPU, 1`. */
typedef int32_t devhal_device_type;

/** The values of `devhal_device_type`. */
enum {
  DEVHAL_CPU = 1,        /**< The host. Each id has its own streams and statistics. */
  DEVHAL_GPU = 2,        /**< A CUDA device. */
  DEVHAL_CPU_PINNED = 3, /**< Page-locked host memory. */
  DEVHAL_CPU_SHARED = 5, /**< Host memory that other processes can map. */
  DEVHAL_ASCEND = 7,     /**< An Ascend device. */
  DEVHAL_OPENCL = 8      /**< An OpenCL device. */
};

/** The type of a tensor's elements. */
typedef int32_t devhal_dtype;

/**
 * The values of `devhal_dtype`. Those from `DEVHAL_INT16` on are storage dtypes, which have no
 * arithmetic. The integers among them can be cast and filled; the others can only be filled with 0.
 */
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
  DEVHAL_INT16 = 9,
  DEVHAL_UINT16 = 10,
  DEVHAL_UINT32 = 11,
  DEVHAL_UINT64 = 12,
  DEVHAL_COMPLEX64 = 13,
  DEVHAL_COMPLEX128 = 14,
  DEVHAL_FLOAT8_E4M3FN = 15,
  DEVHAL_FLOAT8_E5M2 = 16
};

/** An elementwise op for `devhal_unary`. */
typedef int32_t devhal_unary_op;

/** The values of `devhal_unary_op`. */
enum { DEVHAL_NEG = 0, DEVHAL_ABS = 1, DEVHAL_EXP = 2, DEVHAL_RELU = 3 };

/** An elementwise op for `devhal_binary` and `devhal_update`. */
typedef int32_t devhal_binary_op;

/** The values of `devhal_binary_op`. */
enum { DEVHAL_ADD = 16, DEVHAL_SUB = 17, DEVHAL_MUL = 18, DEVHAL_DIV = 19, DEVHAL_MAXIMUM = 20 };

/** Says which member of its `value` a `devhal_argument` uses. */
typedef int32_t devhal_argument_kind;

/** The values of `devhal_argument_kind`. */
enum {
  DEVHAL_ARGUMENT_TENSOR = 0, /**< Uses `tensor`. */
  DEVHAL_ARGUMENT_BOOL = 1,   /**< Uses `integer`, and is true unless that is 0. */
  DEVHAL_ARGUMENT_INT = 2,    /**< Uses `integer`. */
  DEVHAL_ARGUMENT_UINT = 3,   /**< Uses `unsigned_integer`. */
  DEVHAL_ARGUMENT_FLOAT = 4   /**< Uses `real`. */
};

/** One argument of a kernel, such as `{DEVHAL_ARGUMENT_FLOAT, {.real = 2.0}}`. */
typedef struct devhal_argument {
  devhal_argument_kind kind; /**< Which member of `value` is set. */
  union {
    const devhal_tensor* tensor; /**< For a pointer parameter. */
    int64_t integer;             /**< For a signed integer or a bool. */
    uint64_t unsigned_integer;   /**< For an unsigned integer. */
    double real;                 /**< For a floating-point number. */
  } value;                       /**< The tensor or the number. */
} devhal_argument;

/** What the `count` of `devhal_kernel_call` counts. */
typedef int32_t devhal_launch_unit;

/** The values of `devhal_launch_unit`. */
enum {
  DEVHAL_ITEMS = 0,    /**< The body runs once for each item. */
  DEVHAL_GROUPS = 1,   /**< The body runs once for each group of cooperating lanes. */
  DEVHAL_GRID_ONLY = 2 /**< `count` is ignored, and the call gives only a native grid. */
};

/** A function for `devhal_stream_launch`. It returns 0, or anything else to fail. */
typedef int (*devhal_host_function)(void* context);

/**
 * A function for `devhal_stream_enqueue`, which queues work on the vendor's stream `native`. It
 * returns 0, or anything else to fail.
 */
typedef int (*devhal_native_function)(void* context, uintptr_t native);

/** Frees the `context` of a launched or enqueued function, once devhal has no more use for it. */
typedef void (*devhal_release_function)(void* context);

/* NOLINTEND(modernize-use-using) */

/** A timeout that never runs out. Any other timeout is a number of seconds. */
#define DEVHAL_FOREVER (-1.0)

/** The bytes that `devhal_tensor_send` needs for a message. */
#define DEVHAL_MESSAGE_CAPACITY 1024U

/** @name Version and errors */
/**@{*/

/** The library's version, such as "0.2.0". */
DEVHAL_API const char* devhal_version(void);

/**
 * The message of this thread's latest failure, cut to 2 KiB, or an empty string. The text lasts
 * until this thread's next failure.
 */
DEVHAL_API const char* devhal_last_error(void);

/**@}*/

/** @name Devices */
/**@{*/

/**
 * Gives the device of an enclosing C++ guard or Python block, or else the default device of the
 * process. Does not open the device.
 */
DEVHAL_API devhal_status devhal_current_device(devhal_device_type* type, int32_t* id);

/** Sets the default device of the process, without opening it. */
DEVHAL_API devhal_status devhal_set_device(devhal_device_type type, int32_t id);

/** Gives the number of devices of a type, or 0 if the type has no driver. Opens no device. */
DEVHAL_API devhal_status devhal_device_count(devhal_device_type type, int32_t* count);

/**
 * Writes a device's name, without opening the device. At most `size` bytes are written, and the
 * last of them is 0.
 */
DEVHAL_API devhal_status devhal_device_name(devhal_device_type type, int32_t id, char* name,
                                            size_t size);

/** Waits for the work queued so far on all of a device's streams, and reports its failures. */
DEVHAL_API devhal_status devhal_device_synchronize(devhal_device_type type, int32_t id,
                                                   double timeout);

/**@}*/

/** @name Settings */
/**@{*/

/**
 * Changes a setting of every device. The key and the value are text, such as "memory_limit" and
 * "2GiB".
 */
DEVHAL_API devhal_status devhal_configure(const char* key, const char* value);

/** Like `devhal_configure`, for one device. */
DEVHAL_API devhal_status devhal_configure_device(devhal_device_type type, int32_t id,
                                                 const char* key, const char* value);

/**@}*/

/** Indices into the array that `devhal_memory_stats` fills. Each statistic is in bytes. */
enum {
  DEVHAL_STAT_ALLOCATED = 0,      /**< In live blocks, each rounded up to 512. */
  DEVHAL_STAT_PENDING = 1,        /**< Freed, but still used by queued work. */
  DEVHAL_STAT_IDLE = 2,           /**< Held by the pool and not in use. */
  DEVHAL_STAT_RESERVED = 3,       /**< All that the pool holds: allocated, pending and idle. */
  DEVHAL_STAT_PEAK_ALLOCATED = 4, /**< The most that was allocated since the last reset. */
  DEVHAL_STAT_PEAK_RESERVED = 5,  /**< The most that was reserved since the last reset. */
  DEVHAL_STAT_LIMIT = 6           /**< The most that the pool will reserve. */
};

/** @name Memory statistics */
/**@{*/

/**
 * Fills `values` with the first `count` statistics of a device's pool, all taken at one moment. The
 * `DEVHAL_STAT_` constants are the indices. A statistic that this version lacks is 0.
 */
DEVHAL_API devhal_status devhal_memory_stats(devhal_device_type type, int32_t id, size_t* values,
                                             size_t count);

/** Gives a device's free and total bytes, as its driver sees them. */
DEVHAL_API devhal_status devhal_memory_info(devhal_device_type type, int32_t id, size_t* free_bytes,
                                            size_t* total_bytes);

/** Sets both peaks of a device's pool to the current values. */
DEVHAL_API devhal_status devhal_reset_peaks(devhal_device_type type, int32_t id);

/** Returns the freed memory of a device's pool to the system. */
DEVHAL_API devhal_status devhal_empty_cache(devhal_device_type type, int32_t id);

/**@}*/

/** @name Streams */
/**@{*/

/**
 * Makes a stream. A lower `priority` is more urgent. `name` appears in messages, and may be null.
 */
DEVHAL_API devhal_status devhal_stream_create(devhal_device_type type, int32_t id, int32_t priority,
                                              const char* name, devhal_stream** stream);

/** Gives a handle to a device's default stream. */
DEVHAL_API devhal_status devhal_stream_default(devhal_device_type type, int32_t id,
                                               devhal_stream** stream);

/**
 * Gives a handle to the stream that an enclosing C++ guard or Python block selected for the device,
 * or else to its default stream.
 */
DEVHAL_API devhal_status devhal_stream_current(devhal_device_type type, int32_t id,
                                               devhal_stream** stream);

/** Wraps a vendor's stream, which must outlive the work queued through the wrapper. */
DEVHAL_API devhal_status devhal_stream_from_native(devhal_device_type type, int32_t id,
                                                   uintptr_t native, devhal_stream** stream);

/** Frees the handle without waiting. The stream's queued work still runs. */
DEVHAL_API devhal_status devhal_stream_free(devhal_stream* stream);

/** Gives the device that runs the stream's work. */
DEVHAL_API devhal_status devhal_stream_device(const devhal_stream* stream, devhal_device_type* type,
                                              int32_t* id);

/** Gives a number that is unique among the device's streams. The default stream has 0. */
DEVHAL_API devhal_status devhal_stream_id(const devhal_stream* stream, uint64_t* id);

/**
 * Gives the vendor's handle of the stream, after passing all queued work on to it. On CPU the
 * handle is 0.
 */
DEVHAL_API devhal_status devhal_stream_native(const devhal_stream* stream, uintptr_t* native);

/** Tells, without waiting, whether all the work queued so far is complete. */
DEVHAL_API devhal_status devhal_stream_query(const devhal_stream* stream, bool* complete);

/**
 * Tells whether the stream's queue is at most half full. Queueing work on a full queue blocks the
 * thread, so a language with its own scheduler should poll this first.
 */
DEVHAL_API devhal_status devhal_stream_has_room(const devhal_stream* stream, bool* has_room);

/** Waits for the work queued so far, and reports its failures. */
DEVHAL_API devhal_status devhal_stream_synchronize(const devhal_stream* stream, double timeout);

/** Makes the stream's later work run after the event's latest record. Does not block. */
DEVHAL_API devhal_status devhal_stream_wait_event(const devhal_stream* stream,
                                                  const devhal_event* event);

/** Makes the stream's later work run after the work queued so far on `other`. Does not block. */
DEVHAL_API devhal_status devhal_stream_wait_stream(const devhal_stream* stream,
                                                   const devhal_stream* other);

/**
 * Makes the stream's later work run after the queued writes to a tensor. Does not block. To avoid
 * blocking in `devhal_read`, call this first, then record an event and poll the event.
 *
 * A graph's capture refuses this call. Captured work is ordered by its tensors without it.
 */
DEVHAL_API devhal_status devhal_stream_wait_tensor(const devhal_stream* stream,
                                                   const devhal_tensor* tensor);

/**@}*/

/** @name Your own work on a stream */
/**@{*/

/**
 * Runs `function` on the stream's thread, ordered like an op that reads and writes the given
 * tensors. The tensors must be in host memory, which stays valid until the function returns. The
 * function must not queue work or wait for any.
 *
 * `context` and `release` may be null. If this call succeeds, `release` is called once, later, even
 * if the function is skipped because of an earlier failure.
 *
 * In a graph, the function runs at every replay with the same context, and its tensors keep their
 * addresses. `release` is then called when the graph is freed and its replays are done, or when the
 * capture is cancelled.
 */
DEVHAL_API devhal_status devhal_stream_launch(const devhal_stream* stream,
                                              devhal_host_function function, void* context,
                                              devhal_release_function release,
                                              devhal_tensor* const* reads, size_t read_count,
                                              devhal_tensor* const* writes, size_t write_count);

/** Like `devhal_stream_launch`, with a name for traces, dumps and messages. `name` may be null. */
DEVHAL_API devhal_status devhal_stream_launch_named(const devhal_stream* stream,
                                                    devhal_host_function function, void* context,
                                                    devhal_release_function release,
                                                    devhal_tensor* const* reads, size_t read_count,
                                                    devhal_tensor* const* writes,
                                                    size_t write_count, const char* name);

/**
 * Like `devhal_stream_launch_named`, for a function that queues work on the vendor's stream, so the
 * tensors may be on the stream's device. On CPU the function gets 0 as `native`, and does the work
 * itself. Unlike `devhal_access_begin`, this call does not wait for earlier work, and a graph can
 * capture it.
 */
DEVHAL_API devhal_status devhal_stream_enqueue(const devhal_stream* stream,
                                               devhal_native_function function, void* context,
                                               devhal_release_function release,
                                               devhal_tensor* const* reads, size_t read_count,
                                               devhal_tensor* const* writes, size_t write_count,
                                               const char* name);

/**
 * Gives the vendor's stream as `native`. Work that the caller queues there before
 * `devhal_access_end` is ordered like an op that reads and writes the given tensors. On CPU,
 * `native` is 0: this call waits, and the caller then does the work itself.
 */
DEVHAL_API devhal_status devhal_access_begin(const devhal_stream* stream,
                                             devhal_tensor* const* reads, size_t read_count,
                                             devhal_tensor* const* writes, size_t write_count,
                                             uintptr_t* native, devhal_access** access);

/** Like `devhal_access_begin`, with a name for traces, dumps and messages. `name` may be null. */
DEVHAL_API devhal_status devhal_access_begin_named(const devhal_stream* stream,
                                                   devhal_tensor* const* reads, size_t read_count,
                                                   devhal_tensor* const* writes, size_t write_count,
                                                   const char* name, uintptr_t* native,
                                                   devhal_access** access);

/** Ends an access whose work has been queued, and frees the handle. */
DEVHAL_API devhal_status devhal_access_end(devhal_access* access);

/**
 * Ends an access whose work failed, and frees the handle. The tensors that the work should have
 * written are poisoned: marked as invalid, so that reading them reports the failure.
 */
DEVHAL_API devhal_status devhal_access_fail(devhal_access* access);

/**@}*/

/** A flag of `devhal_event_create`: the event can be given to `devhal_event_elapsed`. */
#define DEVHAL_EVENT_TIMING 1U

/**
 * A flag of `devhal_event_create`: a wait for the event sleeps at once, instead of spinning briefly
 * first.
 */
#define DEVHAL_EVENT_BLOCKING 2U

/** @name Events */
/**@{*/

/**
 * Makes an event, which counts as complete until it is recorded. `flags` is 0, or a combination of
 * `DEVHAL_EVENT_TIMING` and `DEVHAL_EVENT_BLOCKING`.
 */
DEVHAL_API devhal_status devhal_event_create(uint32_t flags, devhal_event** event);

/** Frees the handle without waiting. */
DEVHAL_API devhal_status devhal_event_free(devhal_event* event);

/**
 * Places the event after the work queued so far on a stream. Later records must be on the same
 * device.
 */
DEVHAL_API devhal_status devhal_event_record(devhal_event* event, const devhal_stream* stream);

/** Tells, without waiting, whether the work before the event's latest record is complete. */
DEVHAL_API devhal_status devhal_event_query(const devhal_event* event, bool* complete);

/**
 * Waits for the work before the event's latest record, and reports its failures. Once
 * `devhal_event_query` has said that the work is complete, this returns at once.
 */
DEVHAL_API devhal_status devhal_event_synchronize(const devhal_event* event, double timeout);

/**
 * Gives the signed time from `start` to `end`. Both events must have `DEVHAL_EVENT_TIMING`, and be
 * recorded and complete.
 */
DEVHAL_API devhal_status devhal_event_elapsed(const devhal_event* start, const devhal_event* end,
                                              double* milliseconds);

/**@}*/

/** @name Buffers */
/**@{*/

/**
 * Allocates bytes that no queued work uses, on the stream's device or in any kind of host memory.
 * After the buffer is freed, its memory is reused only after the work queued by then on `stream`,
 * and on the freeing thread's current stream. Declare any other use through `devhal_buffer_view`.
 */
DEVHAL_API devhal_status devhal_buffer_create(const devhal_stream* stream, devhal_device_type type,
                                              int32_t id, size_t bytes, devhal_buffer** buffer);

/** Frees the handle without waiting. Views keep the memory alive. */
DEVHAL_API devhal_status devhal_buffer_free(devhal_buffer* buffer);

/**
 * Gives a buffer's address and size. The address is null if the size is 0. It is also null on
 * OpenCL: call `devhal_tensor_native_memory` on a view instead.
 */
DEVHAL_API devhal_status devhal_buffer_data(const devhal_buffer* buffer, void** data,
                                            size_t* bytes);

/**
 * Gives a uint8 tensor over the whole buffer, which keeps the memory alive. Use the view to copy
 * the buffer, or to declare it to a launch or an access.
 */
DEVHAL_API devhal_status devhal_buffer_view(const devhal_buffer* buffer, devhal_tensor** view);

/**@}*/

/** @name Plain pointers */
/**@{*/

/**
 * Allocates in stream order, as `cudaMallocAsync` does. The memory is on the stream's device, and
 * is for work that is queued on that stream after this call. A size of 0 gives null.
 */
DEVHAL_API devhal_status devhal_allocate(size_t bytes, const devhal_stream* stream, void** pointer);

/**
 * Frees a pointer from `devhal_allocate` after the work queued so far on the stream, without
 * waiting. Null is ignored. A foreign pointer or a second free gives `DEVHAL_VALUE_ERROR`.
 */
DEVHAL_API devhal_status devhal_deallocate(void* pointer, const devhal_stream* stream);

/**
 * Declares that another stream uses the pointer. When the pointer is deallocated, the free also
 * comes after the work queued by then on that stream.
 */
DEVHAL_API devhal_status devhal_record_stream(void* pointer, const devhal_stream* stream);

/**@}*/

/** @name Tensors */
/**@{*/

/** Makes a tensor whose contents are unspecified. `shape` has `rank` extents. */
DEVHAL_API devhal_status devhal_tensor_empty(devhal_device_type type, int32_t id,
                                             devhal_dtype dtype, const int64_t* shape, size_t rank,
                                             devhal_tensor** tensor);

/**
 * Makes a tensor that has addresses but no memory, until `devhal_tensor_commit`. Only a kernel may
 * be given bytes that are not committed, and it must not touch them; other work gives
 * `DEVHAL_DEVICE_ERROR`.
 */
DEVHAL_API devhal_status devhal_tensor_empty_uncommitted(devhal_device_type type, int32_t id,
                                                         devhal_dtype dtype, const int64_t* shape,
                                                         size_t rank, devhal_tensor** tensor);

/**
 * Puts memory behind a tensor from `devhal_tensor_empty_uncommitted`, or behind a view of one. The
 * address does not change.
 */
DEVHAL_API devhal_status devhal_tensor_commit(const devhal_tensor* tensor);

/** Gives up the memory that `devhal_tensor_commit` put behind these bytes, without waiting. */
DEVHAL_API devhal_status devhal_tensor_decommit(const devhal_tensor* tensor);

/** Makes a tensor from a copy of the host memory at `data`. The copy is complete on return. */
DEVHAL_API devhal_status devhal_tensor_from_host(devhal_device_type type, int32_t id,
                                                 devhal_dtype dtype, const int64_t* shape,
                                                 size_t rank, const void* data,
                                                 devhal_tensor** tensor);

/** Frees the handle without waiting. Views and queued work are unharmed. */
DEVHAL_API devhal_status devhal_tensor_free(devhal_tensor* tensor);

/** Gives the device that holds the tensor. */
DEVHAL_API devhal_status devhal_tensor_device(const devhal_tensor* tensor, devhal_device_type* type,
                                              int32_t* id);

/** Gives the type of the tensor's elements. */
DEVHAL_API devhal_status devhal_tensor_dtype(const devhal_tensor* tensor, devhal_dtype* dtype);

/** Gives the tensor's extents and their number. The array lasts as long as the handle. */
DEVHAL_API devhal_status devhal_tensor_shape(const devhal_tensor* tensor, const int64_t** shape,
                                             size_t* rank);

/**
 * Gives the tensor's address on its device, which is null on OpenCL, and its size. This call orders
 * nothing, so use the address only in a launched or enqueued function, or during an access.
 */
DEVHAL_API devhal_status devhal_tensor_data(const devhal_tensor* tensor, void** data,
                                            size_t* bytes);

/**
 * Gives a `cl_mem` and a byte offset on OpenCL, whose memory has no addresses. On other devices it
 * gives the address and 0.
 */
DEVHAL_API devhal_status devhal_tensor_native_memory(const devhal_tensor* tensor, uintptr_t* handle,
                                                     size_t* offset);

/**
 * Gives a view of the same memory with another shape. One extent may be -1, and is then inferred.
 */
DEVHAL_API devhal_status devhal_tensor_reshape(const devhal_tensor* tensor, const int64_t* shape,
                                               size_t rank, devhal_tensor** view);

/** Gives a view of the rows from `begin` up to, but not including, `end`. */
DEVHAL_API devhal_status devhal_tensor_slice(const devhal_tensor* tensor, int64_t begin,
                                             int64_t end, devhal_tensor** view);

/** Gives a view of the same bytes as another dtype. The last extent scales to fit. */
DEVHAL_API devhal_status devhal_tensor_view(const devhal_tensor* tensor, devhal_dtype dtype,
                                            devhal_tensor** view);

/**@}*/

/** @name DLPack */
/**@{*/

/**
 * Exports a tensor as DLPack 1.x, and makes the consumer wait for the tensor's queued uses. On a
 * GPU, the CUDA stream `consumer` waits; 1 is the default stream. For host memory, this call waits.
 * On OpenCL, the `cl_command_queue` in `consumer` waits or, if `consumer` is 1, this call does. If
 * `consumer` is -1, nothing waits.
 */
DEVHAL_API devhal_status devhal_tensor_to_dlpack(const devhal_tensor* tensor, intptr_t consumer,
                                                 struct DLManagedTensorVersioned** managed);

/**
 * Imports a DLPack 1.x array, whose producer's work must be ordered before `stream`. A strided or
 * read-only array is copied. If this call succeeds, the array's deleter is called once, on any
 * thread, when no queued work uses the array.
 */
DEVHAL_API devhal_status devhal_tensor_from_dlpack(const devhal_stream* stream,
                                                   struct DLManagedTensorVersioned* managed,
                                                   devhal_tensor** tensor);

/**@}*/

/** @name Sharing between processes */
/**@{*/

/**
 * Gives a copy that can be sent to another process of the same user, or a view if the tensor is
 * shared already. The copy is complete on return. Host memory is copied to `DEVHAL_CPU_SHARED`, and
 * needs a stream of CPU 0. A GPU's tensor stays on that GPU.
 */
DEVHAL_API devhal_status devhal_tensor_share_memory(const devhal_stream* stream,
                                                    const devhal_tensor* tensor,
                                                    devhal_tensor** shared);

/** Tells whether the tensor's memory is shared, so that `devhal_tensor_send` accepts it. */
DEVHAL_API devhal_status devhal_tensor_is_shared(const devhal_tensor* tensor, bool* is_shared);

/**
 * Waits for the queued uses of a shared tensor, and writes a message of `size` bytes. Pass the
 * message to another process, which calls `devhal_tensor_receive`. `capacity` is the room at
 * `message`, and must be at least `DEVHAL_MESSAGE_CAPACITY`. The C++ interface calls the message a
 * handle.
 */
DEVHAL_API devhal_status devhal_tensor_send(const devhal_tensor* tensor, void* message,
                                            size_t capacity, size_t* size);

/**
 * Gives a tensor over the memory that `devhal_tensor_send` sent. A message can be received only
 * once.
 */
DEVHAL_API devhal_status devhal_tensor_receive(const void* message, size_t size,
                                               devhal_tensor** tensor);

/**@}*/

/** @name Ops */
/**@{*/

/**
 * Copies a tensor into host memory, and waits for the copy. `bytes` must be exactly the tensor's
 * size.
 */
DEVHAL_API devhal_status devhal_read(const devhal_stream* stream, const devhal_tensor* tensor,
                                     void* destination, size_t bytes);

/**
 * Queues a copy into `target`, casting and broadcasting `source`. The stream must belong to the
 * target's device or, for a copy from an accelerator to host memory, to the source's.
 */
DEVHAL_API devhal_status devhal_copy(const devhal_stream* stream, devhal_tensor* target,
                                     const devhal_tensor* source);

/** Queues a fill of every element with a floating-point number. */
DEVHAL_API devhal_status devhal_fill_float(const devhal_stream* stream, devhal_tensor* target,
                                           double value);

/** Queues a fill of every element with an integer. */
DEVHAL_API devhal_status devhal_fill_int(const devhal_stream* stream, devhal_tensor* target,
                                         int64_t value);

/** Queues a conversion of `x` to another dtype. */
DEVHAL_API devhal_status devhal_cast(const devhal_stream* stream, const devhal_tensor* x,
                                     devhal_dtype dtype, devhal_tensor** result);

/** Queues an elementwise op on one tensor. */
DEVHAL_API devhal_status devhal_unary(const devhal_stream* stream, devhal_unary_op op,
                                      const devhal_tensor* x, devhal_tensor** result);

/** Queues an elementwise op on two tensors, with NumPy 2's broadcasting and promotion. */
DEVHAL_API devhal_status devhal_binary(const devhal_stream* stream, devhal_binary_op op,
                                       const devhal_tensor* a, const devhal_tensor* b,
                                       devhal_tensor** result);

/**
 * Like `devhal_binary`, with a number that takes the tensor's dtype if it can. The number is the
 * left operand if `number_first` is set.
 */
DEVHAL_API devhal_status devhal_binary_float(const devhal_stream* stream, devhal_binary_op op,
                                             const devhal_tensor* x, double number,
                                             bool number_first, devhal_tensor** result);

/** Like `devhal_binary_float`, with an integer. */
DEVHAL_API devhal_status devhal_binary_int(const devhal_stream* stream, devhal_binary_op op,
                                           const devhal_tensor* x, int64_t number,
                                           bool number_first, devhal_tensor** result);

/** Queues an op in place, such as `a += b`. `DEVHAL_MAXIMUM` has no such form. */
DEVHAL_API devhal_status devhal_update(const devhal_stream* stream, devhal_binary_op op,
                                       devhal_tensor* a, const devhal_tensor* b);

/**
 * Queues a sum over the given axes, or over every axis if `axis_count` is 0. With `keep_axes`, the
 * summed axes remain, with an extent of 1.
 */
DEVHAL_API devhal_status devhal_sum(const devhal_stream* stream, const devhal_tensor* x,
                                    const int64_t* axes, size_t axis_count, bool keep_axes,
                                    devhal_tensor** result);

/** Queues a matrix product. Each `transpose_` flag swaps the last two axes of its operand. */
DEVHAL_API devhal_status devhal_matmul(const devhal_stream* stream, const devhal_tensor* a,
                                       const devhal_tensor* b, bool transpose_a, bool transpose_b,
                                       devhal_tensor** result);

/**@}*/

/** @name Kernels */
/**@{*/

/**
 * Makes a kernel in the language of `docs/guides/kernels.md`. This checks the signature, and
 * compiles nothing. `body` is for any target, `header` holds helper functions, and `cpu`, `cuda`
 * and `opencl` are each a body for one target. Any of those five may be null, but at least one body
 * is needed.
 */
DEVHAL_API devhal_status devhal_kernel_create(const char* signature, const char* body,
                                              const char* header, const char* cpu, const char* cuda,
                                              const char* opencl, devhal_kernel** kernel);

/** Frees the handle without waiting. Queued calls are unharmed. */
DEVHAL_API devhal_status devhal_kernel_free(devhal_kernel* kernel);

/** Gives the name in the kernel's signature. The text lasts as long as the handle. */
DEVHAL_API devhal_status devhal_kernel_name(const devhal_kernel* kernel, const char** name);

/**
 * Queues `count` items or groups of a kernel, ordered like an op. The first call for a device and a
 * set of dtypes waits for the compiler. `grid` and `block` are null, or have three extents each for
 * a `cuda` or `opencl` body; a device that runs another body ignores them.
 */
DEVHAL_API devhal_status devhal_kernel_call(const devhal_stream* stream,
                                            const devhal_kernel* kernel,
                                            const devhal_argument* arguments, size_t argument_count,
                                            devhal_launch_unit unit, int64_t count,
                                            const int64_t* grid, const int64_t* block);

/**@}*/

/** @name Graphs */
/**@{*/

/** Makes an empty graph. */
DEVHAL_API devhal_status devhal_graph_create(devhal_graph** graph);

/**
 * Frees the handle without waiting, and cancels the graph's capture if that is under way. Queued
 * replays are unharmed.
 */
DEVHAL_API devhal_status devhal_graph_free(devhal_graph* graph);

/**
 * Begins a capture: the calling thread's work, on any streams of one device, is recorded instead of
 * run. A call that waits for work or reads its results gives `DEVHAL_DEVICE_ERROR`, and the capture
 * goes on.
 */
DEVHAL_API devhal_status devhal_graph_begin(devhal_graph* graph);

/**
 * Ends the capture. Tensors that were both made and freed during it are temporaries, which share
 * one block, so free their handles before this call. If this call fails, the capture is cancelled.
 */
DEVHAL_API devhal_status devhal_graph_end(devhal_graph* graph);

/** Forgets the capture that is under way, if there is one. Another capture may then begin. */
DEVHAL_API devhal_status devhal_graph_cancel(devhal_graph* graph);

/** Queues the recorded work on a stream, as one piece. */
DEVHAL_API devhal_status devhal_graph_replay(const devhal_stream* stream,
                                             const devhal_graph* graph);

/** Gives the size of the block that holds the graph's temporaries. */
DEVHAL_API devhal_status devhal_graph_nbytes(const devhal_graph* graph, size_t* bytes);

/**
 * Gives the device that runs the graph's work. The type and the id are 0 if the graph has no work.
 */
DEVHAL_API devhal_status devhal_graph_device(const devhal_graph* graph, devhal_device_type* type,
                                             int32_t* id);

/**
 * Says which task makes this thread's later calls, for a language that runs many tasks on a thread.
 * `task` is any number, or 0 for no task. A capture records only the calls that have both the
 * thread and the task of its `devhal_graph_begin`.
 *
 * Keep a capturing task on its thread. Name the task before its calls, `devhal_graph_begin`
 * included, and pass 0 after them.
 */
DEVHAL_API devhal_status devhal_name_running_task(uintptr_t task);

/**@}*/

/**
 * Allocates for a `devhal_mem_pool` in place of the driver. It returns memory that is aligned to 16
 * bytes and ready for any stream, or null. `native_stream` is the device's default stream. It runs
 * with the device current, and must not call devhal.
 */
typedef void* (*devhal_alloc_function)(size_t bytes, int device_id, void* native_stream);

/**
 * Frees what a `devhal_alloc_function` returned, on any thread, once the memory's queued uses are
 * complete. It must not call devhal.
 */
typedef void (*devhal_free_function)(void* pointer, size_t bytes, void* native_stream);

/** @name MemPools */
/**@{*/

/**
 * Makes a pool. `name` may be null. A `limit` of `SIZE_MAX` means no limit. Give both functions,
 * which are called once for each tensor, or null for both.
 */
DEVHAL_API devhal_status devhal_mem_pool_create(const char* name, size_t limit,
                                                devhal_alloc_function alloc_function,
                                                devhal_free_function free_function,
                                                devhal_mem_pool** pool);

/** Frees the handle. The pool's tensors may outlive it. */
DEVHAL_API devhal_status devhal_mem_pool_free(devhal_mem_pool* pool);

/**
 * Makes this thread's later tensors, buffers and plain pointers come from `pool`. Null ends that.
 */
DEVHAL_API devhal_status devhal_use_mem_pool(const devhal_mem_pool* pool);

/** Like `devhal_memory_stats`, for this pool alone. */
DEVHAL_API devhal_status devhal_mem_pool_stats(const devhal_mem_pool* pool, size_t* values,
                                               size_t count);

/** Sets both peaks of the pool to the current values. */
DEVHAL_API devhal_status devhal_mem_pool_reset_peaks(const devhal_mem_pool* pool);

/**
 * Waits for the queued uses of the pool's tensors, and gives their pages to the system. Unless
 * `keep` is nonzero, the contents are lost, and reading them is an error until they are
 * overwritten. If this call fails, nothing has changed.
 */
DEVHAL_API devhal_status devhal_mem_pool_sleep(const devhal_mem_pool* pool, int32_t keep);

/**
 * Gives a sleeping pool's tensors memory again, at the same addresses. If this call fails, nothing
 * has changed.
 */
DEVHAL_API devhal_status devhal_mem_pool_wake(const devhal_mem_pool* pool);

/** Gives 1 if the pool is asleep, and otherwise 0. */
DEVHAL_API devhal_status devhal_mem_pool_is_asleep(const devhal_mem_pool* pool, int32_t* asleep);

/**@}*/

/** @name Traces and snapshots */
/**@{*/

/**
 * Starts a trace that will be written to `path`. Only one trace can run at a time. Events beyond
 * `limit` bytes of memory are dropped; 0 selects the default limit.
 */
DEVHAL_API devhal_status devhal_trace_start(const char* path, size_t limit, devhal_trace** trace);

/**
 * Waits for the work queued so far, and writes the file. Work that is unfinished after `timeout` is
 * left out. Even if this call fails, the trace ends and the handle is freed.
 */
DEVHAL_API devhal_status devhal_trace_stop(devhal_trace* trace, double timeout);

/** Begins a span of time that appears under `label`, if a trace is running. */
DEVHAL_API devhal_status devhal_trace_range_begin(const char* label, devhal_trace_range** range);

/** Ends the span, and frees the handle. */
DEVHAL_API devhal_status devhal_trace_range_end(devhal_trace_range* range);

/**
 * Writes the blocks and segments of every open device, as JSON for `devhal view`. With the setting
 * `memory_history`, the file also has their call sites and the latest events.
 */
DEVHAL_API devhal_status devhal_save_memory_snapshot(const char* path);

/**@}*/

#ifdef __cplusplus
}
#endif

#endif

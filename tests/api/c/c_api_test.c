/* The C ABI from C99, on the device that DEVHAL_TEST_DEVICE names. */

#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */

#include "devhal/c_api.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void check(bool holds, int line, const char* text) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\nlast error: %s\n", line, text, devhal_last_error());
  _Exit(1);
}

#define CHECK(condition) check(condition, __LINE__, #condition)
#define OK(call) CHECK((call) == DEVHAL_OK)
#define FAILS(call, status, text) \
  CHECK((call) == (status) && strstr(devhal_last_error(), text) != NULL)

static devhal_device_type type = DEVHAL_CPU;
static devhal_stream *first, *second;

static devhal_tensor* make(devhal_device_type place, int64_t rows, int64_t columns) {
  const float values[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {rows, columns};
  devhal_tensor* tensor = NULL;
  OK(devhal_tensor_from_host(place, 0, DEVHAL_FLOAT32, shape, 2, values, &tensor));
  return tensor;
}

/* Reads a tensor of up to six elements as the digits of a number in base 100, and frees it. */
static double digits(devhal_tensor* tensor) {
  devhal_tensor* doubles = NULL;
  double values[6];
  double number = 0;
  void* data = NULL;
  size_t bytes = 0;
  OK(devhal_cast(second, tensor, DEVHAL_FLOAT64, &doubles));
  OK(devhal_tensor_data(doubles, &data, &bytes));
  OK(devhal_read(second, doubles, values, bytes));
  for (size_t i = 0; i < bytes / sizeof(double); ++i) number = 100 * number + values[i];
  OK(devhal_tensor_free(doubles));
  OK(devhal_tensor_free(tensor));
  return number;
}

static size_t statistic(int which) {
  size_t values[DEVHAL_STAT_LIMIT + 1];
  OK(devhal_memory_stats(type, 0, values, DEVHAL_STAT_LIMIT + 1));
  return values[which];
}

static int pass_gate(void* gate) { return sem_wait(gate); }
static int refuse(void* context) { return context == NULL ? 0 : 42; }
static void post(void* semaphore) { sem_post(semaphore); }

static int note_native(void* noted, uintptr_t native) {
  *(uintptr_t*)noted = native;
  return 0;
}

static void ops_give_the_right_values(void) {
  devhal_tensor *x = make(type, 2, 3), *y = NULL, *z = NULL;
  const int64_t axis = 1, flat = -1;
  OK(devhal_binary(first, DEVHAL_MUL, x, x, &y));
  CHECK(digits(y) == 10409162536.0);
  OK(devhal_binary_int(first, DEVHAL_SUB, x, 7, true, &y));
  CHECK(digits(y) == 60504030201.0);
  OK(devhal_binary_float(first, DEVHAL_SUB, x, 4.0, false, &y));
  OK(devhal_unary(first, DEVHAL_ABS, y, &z));
  OK(devhal_update(first, DEVHAL_ADD, y, z));
  CHECK(digits(z) == 30201000102.0 && digits(y) == 204.0);
  OK(devhal_matmul(first, x, x, false, true, &y));
  CHECK(digits(y) == 14323277.0);
  OK(devhal_sum(first, x, &axis, 1, false, &y));
  CHECK(digits(y) == 615.0);
  OK(devhal_sum(first, x, NULL, 0, false, &y));
  CHECK(digits(y) == 21.0);
  OK(devhal_tensor_reshape(x, &flat, 1, &y));
  OK(devhal_tensor_slice(y, 1, 3, &z));
  OK(devhal_fill_int(first, z, 9));
  CHECK(digits(z) == 909.0 && digits(y) == 10909040506.0);
  y = make(DEVHAL_CPU, 1, 3);
  OK(devhal_copy(first, x, y));
  OK(devhal_tensor_free(y));
  CHECK(digits(x) == 10203010203.0);
}

static void a_held_stream_delays_the_streams_and_events_that_follow_it(void) {
  sem_t gate;
  devhal_event *start = NULL, *end = NULL;
  devhal_tensor* x = make(type, 1, 2);
  bool yes = true;
  double milliseconds = -1;
  sem_init(&gate, 0, 0);
  OK(devhal_event_create(DEVHAL_EVENT_TIMING, &start));
  OK(devhal_event_create(DEVHAL_EVENT_TIMING | DEVHAL_EVENT_BLOCKING, &end));
  OK(devhal_event_record(start, first));
  OK(devhal_stream_launch(first, pass_gate, &gate, NULL, NULL, 0, NULL, 0));
  OK(devhal_stream_has_room(first, &yes));
  CHECK(yes);
  for (int i = 0; i < 1100; ++i) OK(devhal_fill_float(first, x, 7));
  OK(devhal_stream_has_room(first, &yes));
  CHECK(!yes);
  OK(devhal_stream_wait_tensor(second, x));
  OK(devhal_event_record(end, second));
  OK(devhal_event_query(end, &yes));
  CHECK(!yes);
  FAILS(devhal_stream_synchronize(first, 0.001), DEVHAL_TIMEOUT, "'first'");
  FAILS(devhal_event_synchronize(end, 0.01), DEVHAL_TIMEOUT, "still busy");
  FAILS(devhal_event_elapsed(start, end, &milliseconds), DEVHAL_DEVICE_ERROR, "not complete");
  sem_post(&gate);
  OK(devhal_device_synchronize(type, 0, DEVHAL_FOREVER));
  OK(devhal_event_elapsed(start, end, &milliseconds));
  CHECK(milliseconds >= 10 && digits(x) == 707.0);
  OK(devhal_event_free(start));
  OK(devhal_event_free(end));
}

static void a_failed_function_poisons_its_output_and_every_context_is_released(void) {
  sem_t released;
  int count = 0;
  devhal_tensor* x = make(DEVHAL_CPU, 1, 1);
  sem_init(&released, 0, 0);
  FAILS(devhal_stream_launch(first, refuse, &released, post, NULL, 1, NULL, 0), DEVHAL_VALUE_ERROR,
        "tensors is null");
  OK(devhal_stream_launch(first, refuse, &released, post, NULL, 0, &x, 1));
  OK(devhal_stream_launch(second, refuse, &released, post, &x, 1, NULL, 0));
  FAILS(devhal_stream_synchronize(second, DEVHAL_FOREVER), DEVHAL_DEVICE_ERROR, "status 42");
  OK(devhal_device_synchronize(type, 0, DEVHAL_FOREVER));
  sem_wait(&released);
  sem_wait(&released);
  sem_getvalue(&released, &count);
  CHECK(count == 0);
  OK(devhal_tensor_free(x));
}

static void a_buffer_is_not_reused_while_its_stream_is_busy(void) {
  sem_t gate;
  devhal_buffer* buffer = NULL;
  devhal_tensor* view = NULL;
  devhal_access* access = NULL;
  uintptr_t native = 0;
  void *data = NULL, *viewed = NULL;
  size_t bytes = 0, offset = 0;
  sem_init(&gate, 0, 0);
  OK(devhal_buffer_create(first, type, 0, 1000, &buffer));
  OK(devhal_buffer_data(buffer, &data, &bytes));
  OK(devhal_buffer_view(buffer, &view));
  OK(devhal_tensor_data(view, &viewed, &bytes));
  CHECK(viewed == data && bytes == 1000 && statistic(DEVHAL_STAT_ALLOCATED) == 1024);
  OK(devhal_tensor_native_memory(view, &native, &offset));
  CHECK(type == DEVHAL_OPENCL ? data == NULL && native != 0
                              : native == (uintptr_t)data && offset == 0);
  OK(devhal_access_begin(second, NULL, 0, &view, 1, &native, &access));
  OK(devhal_access_end(access));
  OK(devhal_stream_synchronize(second, DEVHAL_FOREVER));
  OK(devhal_tensor_free(view));
  OK(devhal_stream_launch(first, pass_gate, &gate, NULL, NULL, 0, NULL, 0));
  OK(devhal_buffer_free(buffer));
  CHECK(statistic(DEVHAL_STAT_ALLOCATED) == 0);
  CHECK(statistic(DEVHAL_STAT_PENDING) == (type == DEVHAL_ASCEND ? 1536 : 1024)); /* It pads. */
  sem_post(&gate);
  OK(devhal_stream_synchronize(first, DEVHAL_FOREVER));
}

static void a_limit_gives_out_of_memory_and_the_device_stays_usable(void) {
  devhal_buffer* buffer = NULL;
  FAILS(devhal_configure("pool", "puddle"), DEVHAL_VALUE_ERROR, "puddle");
  OK(devhal_configure_device(type, 0, "memory_limit", "8MiB"));
  CHECK(statistic(DEVHAL_STAT_LIMIT) == 8 << 20);
  FAILS(devhal_buffer_create(first, type, 0, 9 << 20, &buffer), DEVHAL_OUT_OF_MEMORY, "9.00 MiB");
  CHECK(buffer == NULL && digits(make(type, 1, 2)) == 102.0);
  OK(devhal_device_synchronize(type, 0, DEVHAL_FOREVER));
  OK(devhal_empty_cache(type, 0));
  OK(devhal_reset_peaks(type, 0));
  CHECK(statistic(DEVHAL_STAT_PEAK_RESERVED) == 0);
}

static void a_round_trip_through_dlpack_shares_memory_and_leaks_none(void) {
  devhal_tensor *x = make(type, 1, 2), *y = NULL;
  struct DLManagedTensorVersioned* managed = NULL;
  OK(devhal_tensor_to_dlpack(x, 1, &managed));
  OK(devhal_tensor_from_dlpack(first, managed, &y));
  OK(devhal_fill_int(first, y, 3));
  OK(devhal_tensor_free(y));
  CHECK(digits(x) == 303.0 && statistic(DEVHAL_STAT_ALLOCATED) == 0);
}

/* DLPack's layout, for a vector. */
struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void* context;
  void (*deleter)(struct DLManagedTensorVersioned*);
  uint64_t flags;
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

static void delete_array(struct DLManagedTensorVersioned* array) {
  free(array->data);
  sem_post(array->context);
}

static void an_import_is_deleted_once_after_its_queued_uses(void) {
  sem_t gate, deleted;
  int64_t extent = 2;
  struct DLManagedTensorVersioned array = {
      2, 0, &deleted, delete_array, 0, calloc(3, 4), 1, 0, 1, 2, 32, 1, &extent, NULL, 4};
  devhal_stream* host = NULL;
  devhal_tensor *x = NULL, *copy = make(DEVHAL_CPU, 1, 2);
  sem_init(&gate, 0, 0);
  sem_init(&deleted, 0, 0);
  OK(devhal_stream_create(DEVHAL_CPU, 0, 0, NULL, &host));
  FAILS(devhal_tensor_from_dlpack(host, &array, &x), DEVHAL_VALUE_ERROR, "DLPack 2.0");
  array.major = 1;
  OK(devhal_tensor_from_dlpack(host, &array, &x));
  ((float*)array.data)[2] = 8;
  OK(devhal_stream_launch(host, pass_gate, &gate, NULL, NULL, 0, NULL, 0));
  OK(devhal_update(host, DEVHAL_ADD, copy, x));
  OK(devhal_tensor_free(x));
  CHECK(sem_trywait(&deleted) != 0);
  sem_post(&gate);
  sem_wait(&deleted);
  x = make(type, 1, 2);
  OK(devhal_copy(first, x, copy));
  CHECK(digits(x) == 110.0 && sem_trywait(&deleted) != 0);
  OK(devhal_tensor_free(copy));
  OK(devhal_stream_free(host));
}

static void a_failed_access_poisons_what_it_should_have_written(void) {
  devhal_tensor* x = make(type, 1, 2);
  devhal_stream* stream = NULL;
  devhal_access* access = NULL;
  uintptr_t native = 0;
  float values[2];
  OK(devhal_stream_create(type, 0, 0, NULL, &stream));
  OK(devhal_access_begin(stream, NULL, 0, &x, 1, &native, &access));
  OK(devhal_access_fail(access));
  FAILS(devhal_read(stream, x, values, sizeof values), DEVHAL_DEVICE_ERROR, "access");
  OK(devhal_fill_int(first, x, 3));
  CHECK(digits(x) == 303.0);
  OK(devhal_stream_free(stream));
}

static void a_message_gives_the_shared_memory_once(void) {
  devhal_tensor *x = make(DEVHAL_CPU, 1, 2), *shared = NULL, *deep = NULL, *received = NULL;
  devhal_stream* host = NULL;
  char message[DEVHAL_MESSAGE_CAPACITY];
  int64_t most_axes[64];
  float values[2];
  size_t size = 0;
  bool is_shared = true;
  for (int i = 0; i < 64; ++i) most_axes[i] = i == 0 ? 2 : 1;
  OK(devhal_stream_create(DEVHAL_CPU, 0, 0, NULL, &host));
  OK(devhal_tensor_is_shared(x, &is_shared));
  CHECK(!is_shared);
  FAILS(devhal_tensor_send(x, message, sizeof message, &size), DEVHAL_VALUE_ERROR, "only a shared");
  OK(devhal_tensor_share_memory(host, x, &shared));
  OK(devhal_tensor_is_shared(shared, &is_shared));
  CHECK(is_shared);
  FAILS(devhal_tensor_send(shared, message, 8, &size), DEVHAL_VALUE_ERROR, "at least 1024");
  OK(devhal_tensor_reshape(shared, most_axes, 64, &deep)); /* This gives the longest message. */
  OK(devhal_tensor_send(deep, message, sizeof message, &size));
  FAILS(devhal_tensor_receive(message, size - 1, &received), DEVHAL_VALUE_ERROR, "truncated");
  OK(devhal_tensor_receive(message, size, &received));
  CHECK(devhal_tensor_receive(message, size, &received) == DEVHAL_VALUE_ERROR);
  OK(devhal_update(host, DEVHAL_ADD, received, received));
  OK(devhal_read(host, shared, values, sizeof values));
  CHECK(values[0] == 2 && values[1] == 4);
  OK(devhal_tensor_free(received));
  OK(devhal_tensor_free(deep));
  OK(devhal_tensor_free(shared));
  OK(devhal_tensor_free(x));
  OK(devhal_stream_free(host));
}

static bool file_has(const char* path, const char* text) {
  static char contents[1 << 16];
  FILE* file = fopen(path, "r");
  if (file == NULL) return false;
  contents[fread(contents, 1, sizeof contents - 1, file)] = 0;
  fclose(file);
  return strstr(contents, text) != NULL;
}

static void a_trace_and_a_snapshot_record_what_happened(void) {
  char path[] = "/tmp/devhal-c-XXXXXX";
  devhal_tensor *x = make(type, 2, 2), *y = NULL;
  devhal_trace *trace = NULL, *another = NULL;
  devhal_trace_range* range = NULL;
  devhal_access* access = NULL;
  uintptr_t native = 0;
  const int64_t bytes = 12345;
  CHECK(close(mkstemp(path)) == 0);
  FAILS(devhal_trace_start("/dev/null/trace", 0, &trace), DEVHAL_VALUE_ERROR, "cannot write");
  FAILS(devhal_trace_start(path, 1, &trace), DEVHAL_VALUE_ERROR, "limit");
  OK(devhal_trace_start(path, 0, &trace));
  FAILS(devhal_trace_stop(trace, -2), DEVHAL_VALUE_ERROR, "timeout");
  OK(devhal_trace_start(path, 0, &trace));
  CHECK(devhal_trace_start(path, 0, &another) == DEVHAL_DEVICE_ERROR && another == NULL);
  OK(devhal_trace_range_begin("my step", &range));
  OK(devhal_matmul(first, x, x, false, false, &y));
  OK(devhal_trace_range_end(range));
  OK(devhal_stream_launch_named(first, refuse, NULL, NULL, NULL, 0, NULL, 0, "my launch"));
  OK(devhal_stream_enqueue(first, note_native, &native, NULL, NULL, 0, NULL, 0, "my enqueue"));
  OK(devhal_stream_synchronize(first, DEVHAL_FOREVER));
  OK(devhal_access_begin_named(first, &x, 1, NULL, 0, "my access", &native, &access));
  OK(devhal_access_end(access));
  OK(devhal_trace_stop(trace, DEVHAL_FOREVER));
  CHECK(file_has(path, "\"my step\"") && file_has(path, "matmul"));
  CHECK(file_has(path, "my launch") && file_has(path, "my enqueue") && file_has(path, "my access"));
  OK(devhal_tensor_free(y));
  OK(devhal_tensor_free(x));

  OK(devhal_tensor_empty(type, 0, DEVHAL_UINT8, &bytes, 1, &x));
  FAILS(devhal_save_memory_snapshot("/dev/null/snapshot"), DEVHAL_VALUE_ERROR, "/dev/null/");
  OK(devhal_save_memory_snapshot(path));
  CHECK(file_has(path, "devhal-snapshot") && file_has(path, "12345"));
  OK(devhal_tensor_free(x));
  CHECK(remove(path) == 0);
}

static void* fail_elsewhere(void* unused) {
  CHECK(strcmp(devhal_last_error(), "") == 0);
  FAILS(devhal_event_free(NULL), DEVHAL_VALUE_ERROR, "devhal_event_free: event is null");
  return unused;
}

static void bad_arguments_give_a_status_and_each_thread_its_own_message(void) {
  devhal_tensor *x = make(type, 2, 3), *y = NULL;
  devhal_stream* other = NULL;
  const int64_t huge[] = {INT64_MAX, 2};
  int32_t count = -1;
  pthread_t thread;
  FAILS(devhal_matmul(first, x, x, false, false, &y), DEVHAL_VALUE_ERROR, "(2, 3)");
  FAILS(devhal_binary(first, DEVHAL_NEG, x, x, &y), DEVHAL_VALUE_ERROR, "0 is not");
  FAILS(devhal_update(first, DEVHAL_MAXIMUM, x, x), DEVHAL_VALUE_ERROR, "in-place");
  FAILS(devhal_cast(first, x, -1, &y), DEVHAL_TYPE_ERROR, "-1 is not");
  FAILS(devhal_tensor_slice(x, 0, 3, &y), DEVHAL_INDEX_ERROR, "2 rows");
  FAILS(devhal_read(first, x, &count, sizeof count), DEVHAL_VALUE_ERROR, "24 bytes, not 4");
  FAILS(devhal_tensor_empty(type, 0, DEVHAL_INT8, huge, 2, &y), DEVHAL_VALUE_ERROR, "empty");
  FAILS(devhal_device_count(4, &count), DEVHAL_VALUE_ERROR, "not a device type");
  FAILS(devhal_stream_synchronize(first, -2), DEVHAL_VALUE_ERROR, "timeout");
  OK(devhal_stream_default(DEVHAL_CPU, 1, &other));
  FAILS(devhal_unary(other, DEVHAL_NEG, x, &y), DEVHAL_VALUE_ERROR, "belongs to cpu:1");
  FAILS(devhal_binary(first, DEVHAL_ADD, x, NULL, &y), DEVHAL_VALUE_ERROR, ": b is null");
  pthread_create(&thread, NULL, fail_elsewhere, NULL);
  pthread_join(thread, NULL);
  CHECK(strcmp(devhal_last_error(), "devhal_binary: b is null") == 0);
  CHECK(y == NULL && count == -1);
  OK(devhal_stream_free(other));
  OK(devhal_tensor_free(x));
}

static void a_pointer_waits_for_both_of_its_streams_and_is_freed_only_once(void) {
  sem_t gate;
  void *pointer = NULL, *other = NULL;
  sem_init(&gate, 0, 0);
  OK(devhal_device_synchronize(type, 0, DEVHAL_FOREVER));
  OK(devhal_allocate(4096, first, &pointer));
  OK(devhal_record_stream(pointer, second));
  OK(devhal_stream_launch(second, pass_gate, &gate, NULL, NULL, 0, NULL, 0));
  OK(devhal_deallocate(pointer, first));
  CHECK(statistic(DEVHAL_STAT_PENDING) >= 4096);
  FAILS(devhal_deallocate(pointer, first), DEVHAL_VALUE_ERROR, "freed already");
  FAILS(devhal_record_stream(&gate, first), DEVHAL_VALUE_ERROR, "not live");
  FAILS(devhal_allocate(SIZE_MAX, first, &other), DEVHAL_OUT_OF_MEMORY, "out of memory");
  FAILS(devhal_allocate(1, NULL, &other), DEVHAL_VALUE_ERROR, "stream is null");
  CHECK(other == NULL);
  OK(devhal_deallocate(NULL, first));
  sem_post(&gate);
  OK(devhal_device_synchronize(type, 0, DEVHAL_FOREVER));
  CHECK(statistic(DEVHAL_STAT_PENDING) == 0);
}

static void a_kernel_takes_tensors_and_every_kind_of_number(void) {
  devhal_tensor *x = make(type, 1, 3), *y = make(type, 1, 3);
  devhal_kernel* kernel = NULL;
  const char* name = NULL;
  const devhal_argument arguments[] = {{DEVHAL_ARGUMENT_TENSOR, {.tensor = x}},
                                       {DEVHAL_ARGUMENT_TENSOR, {.tensor = y}},
                                       {DEVHAL_ARGUMENT_FLOAT, {.real = 1.5}},
                                       {DEVHAL_ARGUMENT_INT, {.integer = -2}},
                                       {DEVHAL_ARGUMENT_UINT, {.unsigned_integer = UINT64_MAX}},
                                       {DEVHAL_ARGUMENT_BOOL, {.integer = 256}}};
  OK(devhal_kernel_create("mix(const T* x, T* y, float a, int b, uint64 c, bool d)",
                          "if (d) y[i] += twice(a) * x[i] + b + (float)(c >> 61);",
                          "float twice(float a) { return a + a; }", NULL, NULL, NULL, &kernel));
  OK(devhal_kernel_name(kernel, &name));
  CHECK(strcmp(name, "mix") == 0);
  const devhal_status status =
      devhal_kernel_call(first, kernel, arguments, 6, DEVHAL_ITEMS, 2, NULL, NULL);
  OK(devhal_kernel_free(kernel));
  OK(devhal_tensor_free(x));
  if (type == DEVHAL_ASCEND) {
    FAILS(status, DEVHAL_DEVICE_ERROR, "mix: this device cannot compile kernels");
    CHECK(digits(y) == 10203.0);
  } else {
    OK(status);
    CHECK(digits(y) == 91303.0);
  }
}

static void a_kernel_runs_in_groups_or_with_the_body_and_grid_of_its_target(void) {
  devhal_tensor *x = make(type, 2, 3), *y = make(type, 1, 2);
  devhal_kernel *rows = NULL, *own = NULL;
  const int64_t grid[] = {1, 1, 3}, block[] = {2, 1, 1};
  const devhal_argument arguments[] = {{DEVHAL_ARGUMENT_TENSOR, {.tensor = x}},
                                       {DEVHAL_ARGUMENT_TENSOR, {.tensor = y}}};
  OK(devhal_kernel_create("rows(const float* x, out float* y)",
                          "float total = sum_over(j, 3, x[i * 3 + j]); once { y[i] = total; }",
                          NULL, NULL, NULL, NULL, &rows));
  OK(devhal_kernel_create("own(out float* x)", NULL, NULL, "x[i] = 7;",
                          "x[blockIdx.z * 2 + threadIdx.x] = 8;",
                          "x[get_group_id(2) * 2 + get_local_id(0)] = 9;", &own));
  OK(devhal_kernel_call(first, rows, arguments, 2, DEVHAL_GROUPS, 2, NULL, NULL));
  OK(devhal_kernel_call(second, own, arguments, 1,
                        type == DEVHAL_CPU ? DEVHAL_ITEMS : DEVHAL_GRID_ONLY, 6, grid, block));
  CHECK(digits(y) == 615.0);
  CHECK(digits(x) == 10101010101.0 * (type == DEVHAL_CPU ? 7 : type == DEVHAL_GPU ? 8 : 9));
  OK(devhal_kernel_free(rows));
  OK(devhal_kernel_free(own));
}

static void a_wrong_kernel_or_call_gives_its_cause_and_queues_nothing(void) {
  devhal_tensor* x = make(type, 1, 2);
  devhal_kernel* kernel = NULL;
  const int64_t ones[] = {1, 1, 1};
  devhal_argument argument = {DEVHAL_ARGUMENT_TENSOR, {.tensor = x}};
  FAILS(devhal_kernel_create("f(real* x)", "", NULL, NULL, NULL, NULL, &kernel), DEVHAL_VALUE_ERROR,
        "real");
  FAILS(devhal_kernel_create("f(float* x)", NULL, NULL, NULL, NULL, NULL, &kernel),
        DEVHAL_VALUE_ERROR, "no body");
  CHECK(kernel == NULL);
  OK(devhal_kernel_create("f(float* x)", "x[i] = missing;", NULL, NULL, NULL, NULL, &kernel));
#define CALL(arguments, count, unit, grid) \
  devhal_kernel_call(first, kernel, arguments, count, unit, 2, grid, NULL)
  if (type != DEVHAL_ASCEND)
    FAILS(CALL(&argument, 1, DEVHAL_ITEMS, NULL), DEVHAL_VALUE_ERROR, "missing");
  FAILS(CALL(NULL, 0, DEVHAL_ITEMS, NULL), DEVHAL_TYPE_ERROR, "has 0 arguments");
  FAILS(CALL(NULL, 1, DEVHAL_ITEMS, NULL), DEVHAL_VALUE_ERROR, "arguments is null");
  FAILS(CALL(&argument, 1, 3, NULL), DEVHAL_VALUE_ERROR, "3 is not a devhal_launch_unit");
  FAILS(CALL(&argument, 1, DEVHAL_GRID_ONLY, NULL), DEVHAL_VALUE_ERROR, "how often");
  FAILS(CALL(&argument, 1, DEVHAL_ITEMS, ones), DEVHAL_VALUE_ERROR, "together");
  argument.value.tensor = NULL;
  FAILS(CALL(&argument, 1, DEVHAL_ITEMS, NULL), DEVHAL_VALUE_ERROR, "arguments[0] is null");
  argument.kind = DEVHAL_ARGUMENT_INT;
  FAILS(CALL(&argument, 1, DEVHAL_ITEMS, NULL), DEVHAL_TYPE_ERROR, "x must be a Tensor");
  argument.kind = 5;
  FAILS(CALL(&argument, 1, DEVHAL_ITEMS, NULL), DEVHAL_VALUE_ERROR, "not a devhal_argument_kind");
#undef CALL
  CHECK(digits(x) == 102.0);
  OK(devhal_kernel_free(kernel));
}

static int refuse_native(void* context, uintptr_t native) {
  (void)native;
  return refuse(context);
}

static void an_enqueued_function_gets_the_native_stream_and_never_blocks_its_caller(void) {
  sem_t gate, released;
  devhal_tensor* x = make(type, 1, 2);
  uintptr_t noted = 99, native = 0;
  float values[2];
  sem_init(&gate, 0, 0);
  sem_init(&released, 0, 0);
  OK(devhal_stream_launch(first, pass_gate, &gate, NULL, NULL, 0, NULL, 0));
  OK(devhal_stream_enqueue(first, note_native, &noted, NULL, NULL, 0, &x, 1, NULL));
  CHECK(noted == 99);
  sem_post(&gate);
  OK(devhal_read(second, x, values, sizeof values));
  OK(devhal_stream_native(first, &native));
  CHECK(noted == native);
  OK(devhal_stream_enqueue(first, refuse_native, &released, post, NULL, 0, &x, 1, NULL));
  FAILS(devhal_read(first, x, values, sizeof values), DEVHAL_DEVICE_ERROR, "status 42");
  sem_wait(&released);
  OK(devhal_tensor_free(x));
}

static void a_graph_replays_its_work_and_plans_its_temporaries(void) {
  devhal_tensor *x = make(type, 1, 2), *temporary = NULL, *y = NULL;
  devhal_graph* graph = NULL;
  devhal_device_type place = -1;
  int32_t id = -1;
  size_t bytes = 0;
  float values[2];
  OK(devhal_graph_create(&graph));
  OK(devhal_graph_device(graph, &place, &id));
  CHECK(place == 0 && id == 0);
  FAILS(devhal_graph_end(graph), DEVHAL_VALUE_ERROR, "no capture");
  OK(devhal_graph_begin(graph));
  OK(devhal_fill_int(first, x, 50));
  OK(devhal_graph_cancel(graph));
  FAILS(devhal_graph_replay(first, graph), DEVHAL_VALUE_ERROR, "captured nothing");

  OK(devhal_graph_begin(graph));
  OK(devhal_binary_int(first, DEVHAL_ADD, x, 1, false, &temporary));
  OK(devhal_binary_int(second, DEVHAL_MUL, temporary, 2, false, &y));
  OK(devhal_tensor_free(temporary));
  FAILS(devhal_read(first, y, values, sizeof values), DEVHAL_DEVICE_ERROR, "graph is captured");
  FAILS(devhal_stream_wait_tensor(first, y), DEVHAL_DEVICE_ERROR, "graph is captured");
  OK(devhal_copy(first, x, y));
  OK(devhal_graph_end(graph));
  OK(devhal_graph_nbytes(graph, &bytes));
  OK(devhal_graph_device(graph, &place, &id));
  CHECK(bytes >= sizeof values && bytes <= 1024 && place == type && id == 0);
  for (int i = 0; i < 3; ++i) OK(devhal_graph_replay(first, graph));
  OK(devhal_tensor_free(x));
  OK(devhal_graph_replay(second, graph));
  OK(devhal_graph_free(graph));
  CHECK(digits(y) == 4662.0);
}

/* The context of a function that adds a tensor's first element to a total. */
struct tally {
  const float* element;
  float total;
  sem_t released;
};

static int add_to_tally(void* context) {
  struct tally* tally = context;
  tally->total += *tally->element;
  return 0;
}

static void release_tally(void* context) { sem_post(&((struct tally*)context)->released); }

static void a_captured_function_keeps_its_context_and_addresses_until_the_last_replay(void) {
  struct tally tally = {.total = 0};
  sem_t gate;
  devhal_tensor *x = make(DEVHAL_CPU, 1, 1), *temporary = NULL;
  devhal_stream* host = NULL;
  devhal_graph* graph = NULL;
  void* data = NULL;
  size_t bytes = 0;
  sem_init(&gate, 0, 0);
  sem_init(&tally.released, 0, 0);
  OK(devhal_stream_create(DEVHAL_CPU, 0, 0, NULL, &host));
  OK(devhal_graph_create(&graph));
  OK(devhal_graph_begin(graph));
  OK(devhal_stream_launch(host, add_to_tally, &tally, release_tally, NULL, 0, NULL, 0));
  OK(devhal_graph_cancel(graph));
  CHECK(sem_trywait(&tally.released) == 0);

  OK(devhal_graph_begin(graph));
  OK(devhal_update(host, DEVHAL_ADD, x, x));
  OK(devhal_binary_int(host, DEVHAL_MUL, x, 10, false, &temporary));
  OK(devhal_tensor_data(temporary, &data, &bytes));
  tally.element = data;
  OK(devhal_stream_launch(host, add_to_tally, &tally, release_tally, &temporary, 1, NULL, 0));
  OK(devhal_tensor_free(temporary));
  OK(devhal_tensor_free(x));
  OK(devhal_graph_end(graph));
  for (int i = 0; i < 2; ++i) OK(devhal_graph_replay(host, graph));
  OK(devhal_stream_synchronize(host, DEVHAL_FOREVER));
  CHECK(tally.total == 20 + 40);
  OK(devhal_stream_launch(host, pass_gate, &gate, NULL, NULL, 0, NULL, 0));
  OK(devhal_graph_replay(host, graph));
  OK(devhal_graph_free(graph));
  CHECK(sem_trywait(&tally.released) != 0);
  sem_post(&gate);
  OK(devhal_stream_synchronize(host, DEVHAL_FOREVER));
  sem_wait(&tally.released);
  CHECK(tally.total == 20 + 40 + 80 && sem_trywait(&tally.released) != 0);
  OK(devhal_stream_free(host));
}

static void a_capture_records_only_the_task_that_began_it(void) {
  devhal_tensor* x = make(type, 1, 2);
  devhal_graph* graph = NULL;
  OK(devhal_graph_create(&graph));
  OK(devhal_name_running_task(7));
  OK(devhal_graph_begin(graph));
  for (uintptr_t task = 0; task < 8; ++task) {
    OK(devhal_name_running_task(task));
    OK(task == 7 ? devhal_update(first, DEVHAL_MUL, x, x)
                 : devhal_fill_int(first, x, (int64_t)task));
  }
  OK(devhal_graph_end(graph));
  OK(devhal_name_running_task(0));
  for (int i = 0; i < 2; ++i) OK(devhal_graph_replay(first, graph));
  OK(devhal_graph_free(graph));
  CHECK(digits(x) == 101.0 * 6 * 6 * 6 * 6);
}

static void* never_allocate(size_t bytes, int device_id, void* stream) {
  return (void)bytes, (void)device_id, (void)stream, NULL;
}

static void a_cache_in_a_pool_grows_sleeps_and_wakes(void) {
  const int64_t rows = 1 << 20;
  devhal_mem_pool* pool = NULL;
  devhal_tensor *cache = NULL, *start = NULL;
  size_t stats[DEVHAL_STAT_LIMIT + 1];
  int32_t asleep = 0;
  FAILS(devhal_mem_pool_create(NULL, SIZE_MAX, never_allocate, NULL, &pool), DEVHAL_VALUE_ERROR,
        "give both");
  OK(devhal_mem_pool_create("request", 8 << 20, NULL, NULL, &pool));
  OK(devhal_use_mem_pool(pool));
  OK(devhal_tensor_empty_uncommitted(type, 0, DEVHAL_FLOAT32, &rows, 1, &cache));
  OK(devhal_use_mem_pool(NULL));
  OK(devhal_tensor_slice(cache, 0, 2, &start));
  OK(devhal_tensor_commit(start));
  OK(devhal_fill_int(first, start, 7));
  FAILS(devhal_fill_int(first, cache, 7), DEVHAL_DEVICE_ERROR, "not committed");
  OK(devhal_mem_pool_stats(pool, stats, DEVHAL_STAT_LIMIT + 1));
  CHECK(stats[DEVHAL_STAT_ALLOCATED] == (type == DEVHAL_OPENCL ? 4U : 2U) << 20);
  CHECK(stats[DEVHAL_STAT_LIMIT] == 8 << 20);
  if (type == DEVHAL_OPENCL) {
    FAILS(devhal_mem_pool_sleep(pool, 1), DEVHAL_DEVICE_ERROR, "no virtual memory");
  } else {
    OK(devhal_mem_pool_sleep(pool, 1));
    OK(devhal_mem_pool_is_asleep(pool, &asleep));
    OK(devhal_mem_pool_reset_peaks(pool));
    OK(devhal_mem_pool_stats(pool, stats, DEVHAL_STAT_LIMIT + 1));
    CHECK(asleep && stats[DEVHAL_STAT_PEAK_ALLOCATED] == 0);
    FAILS(devhal_fill_int(first, start, 1), DEVHAL_DEVICE_ERROR, "'request' is asleep");
  }
  OK(devhal_mem_pool_wake(pool));
  OK(devhal_mem_pool_free(pool));
  CHECK(digits(start) == 707);
  OK(devhal_tensor_decommit(cache));
  OK(devhal_tensor_free(cache));
}

int main(void) {
  const char* device = getenv("DEVHAL_TEST_DEVICE");
  if (device != NULL && strcmp(device, "gpu") == 0) type = DEVHAL_GPU;
  if (device != NULL && strcmp(device, "ascend") == 0) type = DEVHAL_ASCEND;
  if (device != NULL && strcmp(device, "opencl") == 0) type = DEVHAL_OPENCL;
  OK(devhal_stream_create(type, 0, 0, "first", &first));
  OK(devhal_stream_create(type, 0, -1, NULL, &second));
  ops_give_the_right_values();
  a_held_stream_delays_the_streams_and_events_that_follow_it();
  a_failed_function_poisons_its_output_and_every_context_is_released();
  a_buffer_is_not_reused_while_its_stream_is_busy();
  if (type != DEVHAL_OPENCL) a_pointer_waits_for_both_of_its_streams_and_is_freed_only_once();
  a_limit_gives_out_of_memory_and_the_device_stays_usable();
  if (type != DEVHAL_ASCEND) a_round_trip_through_dlpack_shares_memory_and_leaks_none();
  an_import_is_deleted_once_after_its_queued_uses();
  a_failed_access_poisons_what_it_should_have_written();
  a_message_gives_the_shared_memory_once();
  a_trace_and_a_snapshot_record_what_happened();
  bad_arguments_give_a_status_and_each_thread_its_own_message();
  a_kernel_takes_tensors_and_every_kind_of_number();
  if (type != DEVHAL_ASCEND) a_kernel_runs_in_groups_or_with_the_body_and_grid_of_its_target();
  a_wrong_kernel_or_call_gives_its_cause_and_queues_nothing();
  an_enqueued_function_gets_the_native_stream_and_never_blocks_its_caller();
  a_graph_replays_its_work_and_plans_its_temporaries();
  a_captured_function_keeps_its_context_and_addresses_until_the_last_replay();
  a_capture_records_only_the_task_that_began_it();
  a_cache_in_a_pool_grows_sleeps_and_wakes();
  OK(devhal_stream_free(first));
  OK(devhal_stream_free(second));
  return 0;
}

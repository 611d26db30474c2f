/* Two streams from C: one fills a matrix with a host function, and the other multiplies it.
 *   cc streams.c $(pkg-config --cflags --libs devhal)
 */

#include <devhal/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(devhal_status status) {
  if (status == DEVHAL_OK) return;
  fprintf(stderr, "%s\n", devhal_last_error());
  exit(1);
}

static int count_up(void* data) {
  for (int i = 0; i < 6; ++i) ((float*)data)[i] = (float)i;
  return 0;
}

int main(void) {
  const int64_t shape[] = {2, 3};
  devhal_stream *loader, *compute;
  devhal_tensor *x, *product;
  void* data;
  size_t bytes;
  float values[4];

  check(devhal_stream_create(DEVHAL_CPU, 0, 0, "loader", &loader));
  check(devhal_stream_default(DEVHAL_CPU, 0, &compute));
  check(devhal_tensor_empty(DEVHAL_CPU, 0, DEVHAL_FLOAT32, shape, 2, &x));
  check(devhal_tensor_data(x, &data, &bytes));

  check(devhal_stream_launch(loader, count_up, data, NULL, NULL, 0, &x, 1));
  check(devhal_matmul(compute, x, x, false, true, &product)); /* Runs after count_up. */
  check(devhal_tensor_free(x));                               /* Safe at once. */
  check(devhal_read(compute, product, values, sizeof values));
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);

  check(devhal_tensor_free(product));
  check(devhal_stream_free(compute));
  check(devhal_stream_free(loader));
  return 0;
}

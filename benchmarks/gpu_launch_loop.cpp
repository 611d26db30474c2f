// The floor of gpu_floor.py, which compiles this file: launches with no Python between them.

using Launch = int(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void* stream, void** parameters, void** extra);
using Wait = int(void* stream);

/// Calls `launch`, and then `wait` unless that is null, `count` times. Returns the first status
/// that is not 0, or else 0.
extern "C" int launch_loop(Launch* launch, void* kernel, void* stream, void* arguments, Wait* wait,
                           int count) {
  int status = 0;
  for (int i = 0; i < count && status == 0; ++i) {
    status = launch(kernel, 1, 1, 1, 256, 1, 1, 0, stream, &arguments, nullptr);
    if (status == 0 && wait != nullptr) status = wait(stream);
  }
  return status;
}

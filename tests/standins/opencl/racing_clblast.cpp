// Stands in for a build of CLBlast in which two threads that ask for their first scratch size both
// fill its cache, and the second fails. It multiplies nothing, but has its buffers checked as one
// command's.

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "layer.h"

EXPORTED int CLBlastSGemmTempBufferSize() {
  using namespace std::chrono_literals;
  constexpr int kUnknownError = -2048;
  static std::mutex mutex;
  static std::condition_variable arrived;
  static int callers = 0;
  static bool cached = false;
  std::unique_lock lock(mutex);
  if (cached) return 0;
  if (++callers > 1) {
    arrived.notify_all();
    return kUnknownError;
  }
  arrived.wait_for(lock, 200ms, [] { return callers > 1; });
  cached = true;
  return 0;
}

EXPORTED int CLBlastDGemmTempBufferSize() { return 0; }
EXPORTED int CLBlastSgemm() { return 0; }
EXPORTED int CLBlastDgemmWithTempBuffer() { return 0; }

using Size = std::size_t;

EXPORTED int CLBlastSgemmWithTempBuffer(int, int, int, Size, Size, Size, float, cl_mem a, Size,
                                        Size, cl_mem b, Size, Size, float, cl_mem c, Size, Size,
                                        cl_command_queue*, cl_event*, cl_mem scratch) {
  strict::take_signals_in("CLBlastSgemmWithTempBuffer");
  if (strict::lacks_memory_in("CLBlastSgemmWithTempBuffer")) return CL_OUT_OF_RESOURCES;
  strict::note_uses_of_one_command({{a, false}, {b, false}, {c, true}, {scratch, true}});
  return 0;
}

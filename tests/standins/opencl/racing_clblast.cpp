// Stands in for a build of CLBlast in which two threads that ask for their first scratch size both
// fill its cache, and the second fails. It multiplies nothing.

#include <chrono>
#include <condition_variable>
#include <mutex>

#define EXPORTED extern "C" [[gnu::visibility("default")]]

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
EXPORTED int CLBlastSgemmWithTempBuffer() { return 0; }
EXPORTED int CLBlastDgemmWithTempBuffer() { return 0; }

// Returns from main while a kernel is still to be compiled. NVRTC and cuBLAS are loaded after the
// device opens, so their exit handlers run before any that the runtime registered then.

#include <atomic>
#include <cstdlib>

#include "devhal/devhal.h"

namespace {

std::atomic<bool> returning{false};
std::atomic<bool> computed{false};

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception should fail the test.
  devhal::set_device(devhal::DeviceType::gpu);
  const devhal::Stream stream = devhal::current_stream();
  const devhal::Tensor x = devhal::ones({200, 200});
  stream.synchronize();
  std::atexit([] {  // It stands for the handlers of those libraries.
    if (!computed) std::_Exit(1);
  });

  stream.launch([] { returning.wait(false); });
  const devhal::Tensor total = devhal::ops::sum(devhal::ops::matmul(x, x + x));
  stream.launch([] { computed = true; });
  returning = true;
  returning.notify_all();
}

#include <devhal/devhal.h>

int main() {
  const devhal::Buffer buffer(1000);
  auto* value = static_cast<int*>(buffer.data());
  const devhal::Stream stream;
  stream.launch([value] { *value = 42; }, {}, {buffer});
  stream.synchronize();
  return *value == 42 && devhal::memory_stats().allocated == 1024 ? 0 : 1;
}

#include <devhal/devhal.h>

int main() {
  const devhal::Buffer buffer(1000);
  auto* value = static_cast<int*>(buffer.data());
  const devhal::Stream stream;
  stream.launch([value] { *value = 42; }, {}, {buffer});
  stream.synchronize();
  if (*value != 42 || devhal::memory_stats().allocated != 1024) return 1;

  // Sharing needs the installed devhal-keeper.
  const devhal::Tensor shared = devhal::full({1}, 7).share_memory();
  const devhal::Tensor received = devhal::receive_tensor(devhal::send_tensor(shared));
  devhal::from_dlpack(devhal::to_dlpack(received)).copy_(8);
  devhal::current_stream().synchronize();
  return shared.to_vector<float>()[0] == 8 ? 0 : 2;
}

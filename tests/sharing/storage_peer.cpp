// The other side of MXNet's protocol, in a process that shares nothing with the test.
//   storage_peer make SIZE          prints the two numbers of memory that is full of 7, and exits
//   storage_peer add SIZE PID ID    adds 1 to each byte

#include <cstdio>
#include <cstring>
#include <string>

#include "devhal/mxnet/storage.h"

int main(int /*count*/, char** arguments) {
  mxnet::Storage& storage = *mxnet::Storage::Get();
  mxnet::Storage::Handle handle;
  handle.size = std::stoul(arguments[2]);
  handle.ctx = mxnet::Context::CPUShared(0);
  if (std::strcmp(arguments[1], "make") == 0) {
    storage.Alloc(&handle);
    std::memset(handle.dptr, 7, handle.size);
    storage.SharedIncrementRefCount(handle);
    std::printf("%d %d\n", handle.shared_pid, handle.shared_id);
  } else {
    handle.shared_pid = std::stoi(arguments[3]);
    handle.shared_id = std::stoi(arguments[4]);
    storage.Alloc(&handle);
    for (std::size_t i = 0; i < handle.size; ++i) ++static_cast<char*>(handle.dptr)[i];
  }
  storage.Free(handle);
}

// Written as for MXNet, in C++11. Its frees come after main, and after devhal's own exit handler.

#include <devhal/mxnet/storage.h>

#include <cstdio>
#include <cstring>

namespace {

struct Workspace {
  ~Workspace() {
    storage->Free(pooled);
    storage->DirectFree(direct);
    storage->Free(storage->Alloc(64, mxnet::Context::CPU()));
    storage->ReleaseAll(mxnet::Context::CPU());
    std::puts("freed after main");
  }

  std::shared_ptr<mxnet::Storage> storage;
  mxnet::Storage::Handle pooled;
  mxnet::Storage::Handle direct;
} workspace;

}  // namespace

int main() {
  workspace.storage = mxnet::Storage::_GetSharedRef();
  workspace.pooled = mxnet::Storage::Get()->Alloc(1024, mxnet::Context::CPU());
  workspace.direct = mxnet::Storage::Get()->Alloc(4 << 20, mxnet::Context::CPU());
  std::memset(workspace.pooled.dptr, 1, workspace.pooled.size);
}

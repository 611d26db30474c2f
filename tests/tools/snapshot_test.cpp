#include <gtest/gtest.h>

#include <string>

#include "devhal/buffer.h"
#include "devhal/error.h"
#include "devhal/memory.h"
#include "devhal/settings.h"

namespace devhal {
namespace {

TEST(Snapshot, EachNativeCallHasItsOwnSite) {
  const Device device(DeviceType::cpu, 9);
  configure({.memory_history = 1}, device);
  {
    const Buffer buffer(1000, device);
  }
  EXPECT_THROW(Buffer(SIZE_MAX, device), OutOfMemoryError);
  const std::string json = memory_snapshot(device);
  configure({.memory_history = 0}, device);

  EXPECT_NE(json.find(R"("op": ["reserve","alloc","free","out_of_memory"])"), json.npos) << json;
  EXPECT_NE(json.find(R"("site": [0,1,2,3])"), json.npos) << json;
  EXPECT_NE(json.find("_test", json.rfind(R"("file")")), json.npos) << json;
}

}  // namespace
}  // namespace devhal

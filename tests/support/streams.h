#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include <string>

#include "devhal/devhal.h"

namespace devhal::testing {

/// A test that is run by hand leaves no dumps in the user's cache folder.
inline const bool kDumpsAreElsewhere = std::getenv("DEVHAL_DUMP_PATH") != nullptr ||
                                       setenv("DEVHAL_DUMP", "lite_exception:disable", 1) == 0;

/// Seconds after which a wait that should end counts as a hang.
inline constexpr double kPatience = 60;

/// The device that DEVHAL_TEST_DEVICE names, or the CPU.
inline Device test_device() {
  const char* name = std::getenv("DEVHAL_TEST_DEVICE");
  return Device::parse(name != nullptr ? name : "cpu");
}

/// Memory that launched functions can reach and that the test device copies quickly.
inline Device test_host() {
  return test_device().is_host() ? test_device() : Device(DeviceType::cpu_pinned);
}

/// Runs on the test device, and fails a test that leaves work stuck or an error unseen.
class OnTestDevice : public ::testing::Test {
 protected:
  void SetUp() override { set_device(test_device()); }
  void TearDown() override {
    synchronize(test_device(), kPatience);
    synchronize(Device(), kPatience);
  }
};

/// Holds a stream until it is opened or destroyed.
class Gate {
 public:
  explicit Gate(const Stream& stream, const std::vector<Region>& reads = {},
                const std::vector<Region>& writes = {}) {
    stream.launch([opened = opened_] { opened->wait(false); }, reads, writes);
  }
  ~Gate() { open(); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  void open() {
    opened_->store(true);
    opened_->notify_all();
  }

 private:
  std::shared_ptr<std::atomic<bool>> opened_ = std::make_shared<std::atomic<bool>>(false);
};

/// The message of the exception that `call` must throw.
template <class Exception, class Call>
std::string message_of(Call call) {
  try {
    call();
  } catch (const Exception& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

}  // namespace devhal::testing

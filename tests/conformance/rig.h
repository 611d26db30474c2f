#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "conformance/cases.h"
#include "core/driver.h"

namespace devhal::test {

/// Each program that links the suite defines this.
detail::Driver& driver_under_test();

/// Polls until the marker is complete. Throws if that takes minutes.
void await(detail::Marker& marker);

/// An open device with a queue. It reaches the device's memory by copies alone.
class Rig {
 public:
  /// Throws, with the driver's reason, if there is no device.
  explicit Rig(detail::Driver& driver, int id = 0, int priority = 0);
  ~Rig();

  detail::Backend& backend() { return *backend_; }
  detail::Queue& queue() { return *queue_; }

  /// Memory that lasts as long as the rig.
  detail::Address allocate(std::size_t bytes);
  detail::Address upload(const Bytes& bytes);
  void write(detail::Address to, const Bytes& bytes);
  Bytes read(detail::Address from, std::size_t bytes);
  detail::CopyEnd on_device(detail::Address address) const {
    return {address, detail::CopyEnd::Kind::device, id_};
  }
  /// Launches on any queue of the device, in a workspace that lasts as long as the rig.
  void launch(detail::Queue& queue, const detail::BuiltinOp& kernel, int times = 1);
  /// Waits for the queue.
  void finish() { await(*queue_->record(false)); }

  /// Runs a case at addresses that are aligned to the element only, or else to 256 bytes. Throws
  /// if it changes anything but its output.
  Bytes run(const Case& what, bool aligned = false);
  /// Runs a case both ways. Returns how the result differs from the reference's, or "".
  std::string check(const Case& what);

 private:
  struct Block {
    std::uintptr_t handle;
    std::size_t bytes;
  };

  void release_down_to(std::size_t blocks);

  int id_;
  std::unique_ptr<detail::Backend> backend_;
  std::unique_ptr<detail::Queue> queue_;
  std::vector<Block> blocks_;
};

}  // namespace devhal::test

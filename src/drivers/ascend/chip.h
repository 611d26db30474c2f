#pragma once

#include <map>
#include <mutex>

#include "drivers/ascend/events.h"
#include "drivers/ascend/memory.h"

namespace devhal::detail::ascend {

/// All that is kept for one open device. It lasts as long as the process.
class Chip {
 public:
  /// ACL has started.
  static Chip& open(int id);
  /// The one with this id if it is open, else any open one, else null.
  static Chip* find_similar(int id);

  /// Whether ACL can copy directly between the two. The first call for a pair sets that up.
  bool connect(Chip& peer);

  Context context;
  DeviceMemory memory{context};
  PinnedMemory pinned{context};
  Events events{context};

 private:
  explicit Chip(int id) : context(id) {}
  bool enable_access_to(const Chip& peer);

  std::mutex mutex_;
  std::map<int, bool> reaches_;
};

}  // namespace devhal::detail::ascend

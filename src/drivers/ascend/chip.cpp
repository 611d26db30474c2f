#include "drivers/ascend/chip.h"

#include "drivers/ascend/startup.h"

namespace devhal::detail::ascend {
namespace {

std::mutex chips_mutex;

std::map<int, Chip*>& chips() {
  static auto* const open = new std::map<int, Chip*>;
  return *open;
}

}  // namespace

Chip& Chip::open(int id) {
  refuse_after_fork();
  const std::lock_guard lock(chips_mutex);
  if (!chips().contains(id)) chips().emplace(id, new Chip(id));
  return *chips()[id];
}

Chip* Chip::find_similar(int id) {
  if (spoiled_by_fork()) return nullptr;
  const std::lock_guard lock(chips_mutex);
  if (chips().empty()) return nullptr;
  return chips().contains(id) ? chips()[id] : chips().begin()->second;
}

bool Chip::connect(Chip& peer) {
  // Older chips may claim to be peers, but direct copies are not known to work on them.
  if (context.first_generation() || peer.context.first_generation()) return false;
  return enable_access_to(peer) && peer.enable_access_to(*this);
}

bool Chip::enable_access_to(const Chip& peer) {
  const Current acl(context);
  const std::lock_guard lock(mutex_);
  const int id = peer.context.id();
  if (!reaches_.contains(id)) {
    std::int32_t possible = 0;
    acl::tolerate(acl->aclrtDeviceCanAccessPeer.attempt(&possible, context.id(), id));
    reaches_[id] = possible != 0 && acl::tolerate(acl->aclrtDeviceEnablePeerAccess.attempt(id, 0));
  }
  return reaches_[id];
}

}  // namespace devhal::detail::ascend

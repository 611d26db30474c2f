#include "tools/races/lanes.h"

namespace devhal::detail::races {

std::string Lane::label_at(std::uint64_t count) const {
  for (auto tenant = tenants.rbegin(); tenant != tenants.rend(); ++tenant) {
    if (tenant->after < count) return tenant->label;
  }
  return "a stream that has been dropped";
}

Lane& Lanes::join(Device device, std::uintptr_t native, std::string label, const VectorClock& host,
                  const VectorClock& waited_by_any) {
  constexpr std::size_t kMostTenants = 16;
  if (native != 0) {
    for (const auto& lane : all_) {
      if (lane->device != device || lane->native != native) continue;
      if (lane->users++ == 0) std::erase(vacant_, lane.get());
      return *lane;
    }
  }
  auto vacant = std::ranges::find_if(vacant_, [&](const Lane* lane) {
    const VectorClock& known = lane->open_to == 0 ? waited_by_any : host;
    return lane->device == device && lane->native == 0 &&
           known[lane->index] >= lane->clock[lane->index] && known.covers(lane->clock);
  });
  if (vacant == vacant_.end() && vacant_.size() >= kMostVacant) vacant = vacant_.begin();
  Lane* lane = nullptr;
  if (vacant != vacant_.end()) {
    lane = *vacant;
    vacant_.erase(vacant);
    const std::uint64_t count = lane->clock[lane->index];
    lane->clock = {};  // The old stream's waits are not the new one's.
    lane->clock.advance(lane->index, count);
    lane->merged_host = 0;
  } else {
    lane = all_.emplace_back(std::make_unique<Lane>()).get();
    lane->index = static_cast<std::uint32_t>(all_.size() - 1);
    vacant_.reserve(all_.capacity());  // So that `leave` needs no memory.
  }
  lane->device = device;
  lane->native = native;
  lane->users = 1;
  lane->tenants.push_back({lane->clock[lane->index], std::move(label)});
  if (lane->tenants.size() > kMostTenants) lane->tenants.pop_front();
  return *lane;
}

void Lanes::leave(Lane& lane) {
  if (--lane.users == 0) vacant_.push_back(&lane);
}

void Lanes::note_wait(std::uint32_t thread, const VectorClock& host) {
  for (const auto& lane : all_) {
    if (lane->open_to == thread && host[lane->index] >= lane->clock[lane->index]) lane->open_to = 0;
  }
}

VectorClock Lanes::everything_on(Device device) const {
  VectorClock clock;
  for (const auto& lane : all_) {
    if (lane->device == device) clock.merge(lane->clock);
  }
  return clock;
}

}  // namespace devhal::detail::races

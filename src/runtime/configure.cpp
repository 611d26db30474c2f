// Changing the settings of a running process.

#include <utility>
#include <vector>

#include "base/text.h"
#include "drivers/table.h"
#include "runtime/root.h"
#include "runtime/settings.h"

namespace devhal {

using namespace detail;

namespace {

/// What a call changes for one open device.
struct Change {
  void apply_to_pool(const Settings& settings) const {
    device->pool().configure(pool_settings(device->device(), settings));
  }

  DeviceState* device;
  Settings before;
  Settings after;
};

std::vector<Change> plan_changes(const Settings& changes, std::optional<Device> only) {
  std::vector<Change> plan;
  if (!has_any(changes, Reach::pool) && !has_any(changes, Reach::observers)) return plan;
  for (DeviceState* state : open_devices()) {
    if (only && *only != state->device()) continue;
    const Settings before = settings_for(state->device());
    plan.push_back({state, before, before});
    overlay(plan.back().after, changes);
  }
  return plan;
}

/// Changes all the pools, or none.
void reconfigure_pools(const std::vector<Change>& plan) {
  for (auto next = plan.begin(); next != plan.end(); ++next) {
    try {
      next->apply_to_pool(next->after);
    } catch (...) {
      for (auto done = plan.begin(); done != next; ++done) done->apply_to_pool(done->before);
      throw;
    }
  }
}

/// Remembers the changes from `least` on for every device, open or not.
void choose_everywhere(const Settings& changes, Reach least) {
  overlay(root().chosen_everywhere, changes, least);
  for (auto& [device, own] : root().chosen_by_device) overlay(own, changes, least);
}

void choose_startup_settings(const Settings& changes) {
  Settings effective = settings_for(Device());  // First, since the environment may be wrong.
  overlay(effective, changes, Reach::startup);
  choose_everywhere(changes, Reach::startup);
  apply_startup_settings(effective);
}

}  // namespace

void configure(const Settings& settings, std::optional<Device> device) {
  check(settings);
  const Unlocked unlocked;
  const std::lock_guard lock(root().settings_mutex);
  const std::vector<Change> plan = plan_changes(settings, device);
  // The environment may be wrong, so it is read before anything changes.
  Settings process = has_any(settings, Reach::process) ? settings_for(Device()) : Settings();
  overlay(process, settings, Reach::process);
  if (has_any(settings, Reach::pool)) reconfigure_pools(plan);
  if (has_any(settings, Reach::startup)) choose_startup_settings(settings);
  if (device) overlay(root().chosen_by_device[*device], settings);
  choose_everywhere(settings, device ? Reach::process : Reach::pool);
  for (const Change& change : plan) {
    change.device->checks_hazards = change.after.hazards == Hazards::check;
    notify_all(&Observer::configured, change.device->device(), change.after);
  }
  if (has_any(settings, Reach::process)) apply_process_settings(process);
}

void configure_before_start(const Settings& settings, DeviceType type) {
  check(settings);
  const Unlocked unlocked;
  const std::lock_guard lock(root().settings_mutex);
  if (Driver* driver = find_driver(type); driver != nullptr && driver->started()) {
    throw DeviceError(concat("too late: the library of the ", Device(type).target(),
                             " target read its settings when a device was first used; set them ",
                             "before that, or use configure() to change them for devhal alone"));
  }
  choose_startup_settings(settings);
}

}  // namespace devhal

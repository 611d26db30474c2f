#include "devhal/memory.h"

#include <array>
#include <cstdio>

#include "runtime/registry.h"
#include "stream/backlog.h"
#include "stream/poison.h"
#include "stream/progress.h"

namespace devhal {

using namespace detail;

namespace {

/// The pool of an open device, or null. Throws if there is no such device.
Pool* pool_of(Device device) {
  if (device.type() == DeviceType::cpu_shared) root().sharing->collect();
  if (DeviceState* state = find_device(device)) return &state->pool();
  if (!device.is_host()) require_counted(device);
  return nullptr;
}

/// One row in MindSpore's layout.
std::string summary_row(const char* metric, std::size_t bytes) {
  constexpr std::array kUnits = {"B ", "KB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (; bytes >= 768 * 1024; bytes /= 1024) ++unit;
  std::array<char, 32> value{};
  std::snprintf(value.data(), value.size(), "%6zu %s", bytes, kUnits[unit]);
  std::array<char, 96> row{};
  std::snprintf(row.data(), row.size(), "| %-20s | %-20s |\n", metric, value.data());
  return "|" + std::string(45, '-') + "|\n" + row.data();
}

}  // namespace

MemoryStats memory_stats(Device device) {
  Pool* pool = pool_of(device);
  return pool != nullptr ? pool->stats() : MemoryStats{};
}

std::vector<MemorySegment> memory_segments(Device device) {
  Pool* pool = pool_of(device);
  return pool != nullptr ? pool->segments() : std::vector<MemorySegment>{};
}

std::string memory_summary(Device device) {
  const MemoryStats stats = memory_stats(device);
  const std::string rule = "|" + std::string(45, '=') + "|\n";
  return rule + "|               Memory summary                |\n" + rule +
         "| Metric               | Data                 |\n" +
         summary_row("Reserved memory", stats.reserved) +
         summary_row("Allocated memory", stats.allocated) + summary_row("Idle memory", stats.idle) +
         summary_row("Eager free memory", stats.pending) +
         summary_row("Max reserved memory", stats.peak_reserved) +
         summary_row("Max allocated memory", stats.peak_allocated) + rule;
}

MemoryInfo memory_info(Device device) {
  DeviceState& state = open_device(device);
  return state.call_driver([&] { return state.memory().info(); });
}

void reset_peak_allocated(Device device) {
  if (Pool* pool = pool_of(device)) pool->reset_peak_allocated();
}

void reset_peak_reserved(Device device) {
  if (Pool* pool = pool_of(device)) pool->reset_peak_reserved();
}

void empty_cache(Device device) {
  Pool* const pool = pool_of(device);
  if (pool == nullptr) return;
  if (!on_stream_thread()) {
    const Clock points = pool->pending_points();
    Wait wait(Wait::Kind::spinning, {}, "empty_cache");
    for (const Point& point : points) progress_of(point).wait_for_own_work(point.seq, wait);
  }
  collect_backlog();
  pool->empty_cache();
  // In this order, since work sets its poison before it completes.
  pool->drop_spare_records([] { return Progress::all_complete() && !any_poison() && !observed(); });
}

}  // namespace devhal

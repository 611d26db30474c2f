#include "tools/snapshot/json.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <string_view>
#include <unordered_map>

#include "base/files.h"
#include "base/text_builder.h"
#include "tools/sites/call_site.h"

namespace devhal::detail {
namespace {

constexpr int kSnapshotVersion = 1;
constexpr std::array<std::string_view, 5> kOps = {R"("alloc")", R"("free")", R"("reserve")",
                                                  R"("release")", R"("out_of_memory")"};

class Writer : TextBuilder {
 public:
  std::string write(const std::vector<std::pair<Device, PoolContents>>& pools,
                    const std::string& error) && {
    const std::int64_t now =
        std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    origin_ = now;
    for (const auto& [device, contents] : pools) {
      if (contents.recording) origin_ = std::min(origin_, contents.recording->began);
    }
    put(R"({"format": "devhal-snapshot", "version": )", kSnapshotVersion, R"(, "time": )",
        std::time(nullptr), R"(, "pid": )", getpid(), R"(, "duration": )", now - origin_,
        ",\n\"error\": ", error.empty() ? "null" : json_string(error), ",\n\"devices\": ");
    list(pools, [&](const auto& entry) { put_device(entry.first, entry.second); });
    put(",\n\"sites\": ");
    list(sites_, [&](Site site) { put_site(site); });
    put(",\n\"pools\": ");
    list(pools_,
         [&](const std::string* name) { put(name != nullptr ? json_string(*name) : "null"); });
    put("}\n");
    return std::move(text_);
  }

 private:
  template <class Item, class PutItem>
  void list(const std::vector<Item>& items, PutItem put_item) {
    text_ += '[';
    for (const Item& item : items) {
      if (&item != items.data()) text_ += ',';
      put_item(item);
    }
    text_ += ']';
  }

  /// The site's place in this snapshot's list.
  std::size_t number(Site site) {
    const auto [entry, added] = numbers_.try_emplace(site, sites_.size());
    if (added) sites_.push_back(site);
    return entry->second;
  }

  /// Likewise for a `MemPool`. Those of one name are one.
  std::size_t number(const PoolName& pool) {
    if (!pool) return 0;
    const auto [entry, added] = pool_numbers_.try_emplace(*pool, pools_.size());
    if (added) pools_.push_back(pool.get());
    return entry->second;
  }

  void put_site(Site site) {
    if (site == 0) return put("null");
    const SiteInfo info = site_info(site);
    put("\n{\"file\": ", json_string(info.file), R"(, "line": )", info.line, R"(, "function": )",
        json_string(info.function), "}");
  }

  void put_device(Device device, const PoolContents& contents) {
    const MemoryStats& stats = contents.stats;
    put("\n{\"device\": ", json_string(device.str()), R"(, "stats": {"allocated": )",
        stats.allocated, R"(, "pending": )", stats.pending, R"(, "idle": )", stats.idle,
        R"(, "reserved": )", stats.reserved, R"(, "peak_allocated": )", stats.peak_allocated,
        R"(, "peak_reserved": )", stats.peak_reserved, R"(, "limit": )", stats.limit, "},");
    put_occupancy(contents.now);
    put(",\n\"history\": ");
    if (contents.recording) {
      put_recording(*contents.recording, contents.now);
    } else {
      put("null");
    }
    put("}");
  }

  void put_occupancy(const Occupancy& occupancy) {
    const auto open_span = [&](const Span& span) {
      put("\n{\"base\": ", span.address.handle, R"(, "offset": )", span.address.offset,
          R"(, "bytes": )", span.bytes);
    };
    put("\n\"segments\": ");
    list(occupancy.segments, [&](const Span& segment) {
      open_span(segment);
      put("}");
    });
    put(",\n\"blocks\": ");
    list(occupancy.blocks, [&](const Span& block) {
      open_span(block);
      put(R"(, "site": )", number(block.site), R"(, "pool": )", number(block.pool), "}");
    });
  }

  void put_recording(const PoolRecording& recording, const Occupancy& now) {
    const MemoryPeak& peak = recording.peak;
    put(R"({"began": )", recording.began - origin_, R"(, "limit": )", recording.limit,
        R"(, "dropped": )", recording.dropped,
        ",\n\"peak\": {\"time\": ", std::max(peak.time, recording.began) - origin_,
        R"(, "events": )", peak.events, R"(, "bytes": )", peak.bytes, R"(, "sites": )");
    list(peak.shares, [&](const MemoryPeak::Share& share) {
      put("\n{\"site\": ", number(share.site), R"(, "bytes": )", share.bytes, R"(, "blocks": )",
          share.blocks, "}");
    });
    put("},\n\"start\": {");
    put_occupancy(undo(recording.events, now));
    put("},\n\"events\": {");
    put_events(recording.events);
    put("}}");
  }

  void put_events(const std::vector<MemoryEvent>& events) {
    const auto column = [&](std::string_view opening, auto cell) {
      put(opening);
      list(events, [&](const MemoryEvent& event) { put(cell(event)); });
    };
    using Event = const MemoryEvent&;
    column("\n\"op\": ", [](Event event) { return kOps[static_cast<std::size_t>(event.op)]; });
    column(",\n\"time\": ", [&](Event event) { return event.time - origin_; });
    column(",\n\"base\": ", [](Event event) { return event.span.address.handle; });
    column(",\n\"offset\": ", [](Event event) { return event.span.address.offset; });
    column(",\n\"bytes\": ", [](Event event) { return event.span.bytes; });
    column(",\n\"site\": ", [&](Event event) { return number(event.caller); });
    column(",\n\"pool\": ", [&](Event event) { return number(event.span.pool); });
  }

  std::int64_t origin_ = 0;
  std::vector<Site> sites_{0};
  std::unordered_map<Site, std::size_t> numbers_{{0, 0}};
  std::vector<const std::string*> pools_{nullptr};
  std::unordered_map<std::string_view, std::size_t> pool_numbers_;
};

}  // namespace

std::string snapshot_json(const std::vector<std::pair<Device, PoolContents>>& pools,
                          const std::string& error) {
  return Writer().write(pools, error);
}

}  // namespace devhal::detail

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/files.h"
#include "base/text.h"
#include "base/text_builder.h"
#include "tools/timeline/chart.h"

namespace devhal::detail::trace {
namespace {

constexpr int kTraceVersion = 1;
constexpr std::array<std::string_view, 7> kCategories = {
    "range_work", "work", "wait", "automatic_wait", "blocked", "range", "pause"};

/// The format has processes and threads. Ours are the host, and each device with its streams.
class Writer : TextBuilder {
 public:
  explicit Writer(const Chart& chart) : chart_(chart) {}

  std::string write(const std::string& summary) && {
    const Log& log = chart_.log;
    put(R"({"displayTimeUnit":"ns","otherData":{"format":"devhal-trace","version":)", kTraceVersion,
        R"(,"dropped":)", log.dropped, R"(,"summary":)", json_string(summary),
        "},\n\"traceEvents\":[\n");
    name("process", {kHost, 0}, "host", 0);
    for (const Track& track : chart_.tracks) rows_[&track] = add_row(track, track.name);
    for (const Track& track : chart_.tracks) put_track(track);
    for (const Log::Memory& sample : log.memory) {
      begin_event("C", {process_of(sample.device), 0}, chart_.time_of(sample.time));
      put(R"(,"name":"bytes","args":{"allocated":)", sample.allocated, R"(,"pending":)",
          sample.pending, R"(,"reserved":)", sample.reserved, "}},\n");
    }
    if (log.dropped != 0) {
      begin_event("i", {kHost, 0}, chart_.length());
      put(R"(,"s":"p","name":")", log.dropped, " events dropped\"},\n");
    }
    text_.resize(text_.size() - 2);
    put("\n]}\n");
    return std::move(text_);
  }

 private:
  static constexpr int kHost = 1;
  /// Threads are numbered apart from processes, since one with its process's number is special.
  static constexpr int kFirstRow = 1000;

  struct Row {
    int process;
    int thread;
  };

  /// In microseconds.
  void put_time(Time time) { put(time / 1000, ".", time / 100 % 10, time / 10 % 10, time % 10); }

  void begin_event(std::string_view phase, Row row, Time time) {
    put(R"({"ph":")", phase, R"(","pid":)", row.process, R"(,"tid":)", row.thread, R"(,"ts":)");
    put_time(time);
  }

  void name(std::string_view what, Row row, std::string_view text, int rank) {
    begin_event("M", row, 0);
    put(R"(,"name":")", what, R"(_name","args":{"name":)", json_string(text), "}},\n");
    begin_event("M", row, 0);
    put(R"(,"name":")", what, R"(_sort_index","args":{"sort_index":)", rank, "}},\n");
  }

  int process_of(Device device) {
    const auto [entry, added] = processes_.try_emplace(device, kHost + 1 + processes_.size());
    if (added) name("process", {entry->second, 0}, device.str(), entry->second);
    return entry->second;
  }

  Row add_row(const Track& track, std::string_view text) {
    const Row row{track.device != nullptr ? process_of(*track.device) : kHost, next_row_++};
    name("thread", row, text, row.thread);
    return row;
  }

  /// Slices of one row must nest. Ranges of interleaved tasks do not, and get further rows.
  void put_track(const Track& track) {
    std::vector<const Slice*> slices;
    slices.reserve(track.work.size() + track.others.size());
    for (const Slice& slice : track.work) slices.push_back(&slice);
    for (const Slice& slice : track.others) slices.push_back(&slice);
    std::ranges::stable_sort(slices, {}, [](const Slice* slice) {
      return std::tuple(slice->begin, -slice->end, slice->kind);
    });

    struct Stack {
      Row row;
      std::vector<Time> ends = {};
    };
    std::vector<Stack> stacks = {{rows_[&track]}};
    auto next_work = track.work.begin();
    for (const Slice* slice : slices) {
      while (next_work != track.work.end() && next_work->end <= slice->begin) ++next_work;
      // A stream's own row is for its work and waits, and for the ranges within one piece of work.
      const bool stray = track.device != nullptr && slice->kind == Slice::Kind::range &&
                         (next_work == track.work.end() || next_work->begin > slice->begin ||
                          next_work->end < slice->end);
      auto stack = std::find_if(stacks.begin() + (stray ? 1 : 0), stacks.end(), [&](Stack& each) {
        while (!each.ends.empty() && each.ends.back() <= slice->begin) each.ends.pop_back();
        return each.ends.empty() || slice->end <= each.ends.back();
      });
      if (stack == stacks.end()) {
        const Row row = add_row(track, concat(track.name, " (", stacks.size() + 1, ")"));
        stack = stacks.insert(stacks.end(), {row});
      }
      stack->ends.push_back(slice->end);
      put_slice(stack->row, *slice);
    }
  }

  const std::string& place(Site site) {
    const auto [entry, added] = places_.try_emplace(site);
    if (added) entry->second = json_string(describe_site(site));
    return entry->second;
  }

  void put_slice(Row row, const Slice& slice) {
    const std::string_view category = kCategories.at(static_cast<std::size_t>(slice.kind));
    begin_event("X", row, slice.begin);
    put(R"(,"dur":)");
    put_time(slice.duration());
    put(R"(,"cat":")", category, R"(","name":)",
        json_string(slice.kind == Slice::Kind::range_work ? concat(slice.name, " (work)")
                                                          : slice.name));
    if (slice.kind == Slice::Kind::work) {
      if (slice.preempted == 0) return put("},\n");
      put(R"(,"args":{"preempted":)");
      put_time(slice.preempted);
      return put("}},\n");
    }

    put(R"(,"args":{"at":)", place(slice.site));
    if (slice.waits_for != nullptr && slice.waits_for->has_users_line()) {
      put(R"(,"queued_at":)", place(slice.waits_for->site));
    }
    if (slice.on != nullptr) put(R"(,"for":)", json_string(slice.cause()));
    if (slice.tensor != nullptr) put(R"(,"tensor":)", json_string(slice.tensor));
    put("}},\n");
    if (slice.waits_for == nullptr || slice.kind == Slice::Kind::blocked) return;

    const auto end_of_arrow = [&](std::string_view phase, Row where, Time time) {
      begin_event(phase, where, time);
      put(R"(,"bp":"e","id":)", arrows_, R"(,"cat":")", category, R"(","name":")", slice.name,
          "\"},\n");
    };
    ++arrows_;
    end_of_arrow("s", rows_[slice.on], slice.waits_for->end - 1);
    end_of_arrow("f", row, slice.holds_up != nullptr ? slice.holds_up->begin + 1 : slice.end - 1);
  }

  const Chart& chart_;
  std::map<Device, int> processes_;
  std::unordered_map<const Track*, Row> rows_;
  std::unordered_map<Site, std::string> places_;
  int next_row_ = kFirstRow;
  std::uint64_t arrows_ = 0;
};

}  // namespace

std::string chrome_json(const Chart& chart, const std::string& summary) {
  return Writer(chart).write(summary);
}

}  // namespace devhal::detail::trace

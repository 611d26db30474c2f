#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <string_view>
#include <tuple>

#include "base/text.h"
#include "base/unicode.h"
#include "tools/timeline/chart.h"

namespace devhal::detail::trace {
namespace {

constexpr std::size_t kMostStreams = 24;
constexpr std::size_t kMostOps = 12;
constexpr std::size_t kMostStalls = 5;
/// A shorter wait held nothing up.
constexpr Time kShortestStall = 1000;

template <class... Values>
std::string printed(const char* format, Values... values) {
  std::array<char, 96> text{};
  std::snprintf(text.data(), text.size(), format, values...);
  return text.data();
}

std::string format_time(Time time) {
  const auto value = static_cast<double>(time);
  if (time >= 1'000'000'000) return printed("%.2f s", value / 1e9);
  return time >= 1'000'000 ? printed("%.2f ms", value / 1e6) : printed("%.2f us", value / 1e3);
}

double ratio(Time part, Time whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// The numbers in a row of either table.
std::string columns(Time busy, Time whole, Time other, std::size_t count) {
  return printed("%10s %3.0f%% %10s %8zu  ", format_time(busy).c_str(), 100 * ratio(busy, whole),
                 format_time(other).c_str(), count);
}

bool is_stall(const Slice& slice) {
  using enum Slice::Kind;
  return (slice.kind == wait || slice.kind == automatic_wait || slice.kind == blocked) &&
         slice.duration() >= kShortestStall;
}

/// For how long a stream's work was ready to run, and could not.
Time time_held_up(const Track& track) {
  Time time = 0;
  for (const Slice& slice : track.work) time += slice.preempted;
  for (const Slice& slice : track.others) {
    if (slice.kind == Slice::Kind::pause) time += slice.duration();
  }
  return time;
}

std::string stream_table(const Chart& chart, Time length) {
  struct Row {
    const Track* track;
    Time busy = 0;
    Time waiting = 0;
  };
  std::vector<Row> rows;
  for (const Track& track : chart.tracks) {
    if (track.device == nullptr) continue;
    Row& row = rows.emplace_back(Row{&track, 0, time_held_up(track)});
    for (const Slice& slice : track.work) row.busy += slice.busy();
    for (const Slice& slice : track.others) row.waiting += is_stall(slice) ? slice.duration() : 0;
  }
  if (rows.empty()) return "No stream did any work.\n";
  if (rows.size() > kMostStreams) std::ranges::sort(rows, std::greater<>(), &Row::busy);
  std::string text = "      busy         waiting      ops\n";
  for (std::size_t i = 0; i < std::min(rows.size(), kMostStreams); ++i) {
    const Row& row = rows[i];
    text += concat(columns(row.busy, length, row.waiting, row.track->work.size()), row.track->name,
                   "\n");
  }
  if (rows.size() > kMostStreams) {
    text += concat("and ", rows.size() - kMostStreams, " streams that were less busy\n");
  }
  return text;
}

std::string op_table(const Chart& chart) {
  struct Row {
    std::string_view name;
    Time busy = 0;
    Time longest = 0;
    std::size_t count = 0;
  };
  std::map<std::string_view, Row> by_name;
  Time total = 0;
  for (const Track& track : chart.tracks) {
    for (const Slice& slice : track.work) {
      Row& row = by_name.try_emplace(slice.name, Row{slice.name}).first->second;
      row.busy += slice.busy();
      row.longest = std::max(row.longest, slice.busy());
      ++row.count;
      total += slice.busy();
    }
  }
  if (by_name.empty()) return "";
  std::vector<Row> rows;
  rows.reserve(by_name.size());
  for (const auto& [name, row] : by_name) rows.push_back(row);
  std::ranges::sort(rows, std::greater<>(), &Row::busy);
  std::string text = "\nTime by op:\n      busy         longest    count\n";
  Time rest = total;
  for (std::size_t i = 0; i < std::min(rows.size(), kMostOps); ++i) {
    const Row& row = rows[i];
    text += concat(columns(row.busy, total, row.longest, row.count), printable(row.name), "\n");
    rest -= row.busy;
  }
  if (rows.size() > kMostOps) {
    text += concat("and ", format_time(rest), " in ", rows.size() - kMostOps, " more\n");
  }
  return text;
}

std::string overlap(const Chart& chart) {
  std::vector<std::pair<Time, int>> changes;
  Time total = 0;
  Time held_up = 0;
  for (const Track& track : chart.tracks) {
    held_up += time_held_up(track);
    for (const Slice& slice : track.work) {
      changes.insert(changes.end(), {{slice.begin, 1}, {slice.end, -1}});
      total += slice.busy();
    }
    for (const Slice& slice : track.others) {
      if (slice.within_work) changes.insert(changes.end(), {{slice.begin, -1}, {slice.end, 1}});
    }
  }
  if (changes.empty()) return "";
  std::ranges::sort(changes);
  Time any = 0;
  Time several = 0;
  Time last = 0;
  int busy = 0;
  for (const auto& [time, change] : changes) {
    any += busy > 0 ? time - last : 0;
    several += busy > 1 ? time - last : 0;
    last = time;
    busy += change;
  }
  // It is not known just when work was preempted, but its total puts a bound on both times.
  any = std::min(any, total);
  several = std::min(several, total - any);
  std::string text =
      concat("\nOverlap: ", printed("%.2fx. ", ratio(total, any)), format_time(total),
             " of work took ", format_time(any), ", with two or more streams busy for ",
             printed("%.0f%%", 100 * ratio(several, any)), " of that.\n");
  if (held_up == 0) return text;
  return concat(text, "Waiting for a core or the GIL took another ", format_time(held_up), ".\n");
}

/// The stall itself; or the work that it waited for, if the waiting thread ran none of the user's
/// code, as a thread of an executor may not; or null.
const Slice* with_users_line(const Slice& stall) {
  if (stall.has_users_line()) return &stall;
  const Slice* work = stall.waits_for;
  return work != nullptr && work->has_users_line() ? work : nullptr;
}

std::string describe_stall(const Track& track, const Slice& slice) {
  std::string text = slice.kind == Slice::Kind::blocked
                         ? concat(track.name, " was blocked by ", slice.name)
                         : concat(track.name, " waited");
  if (slice.on != nullptr) {
    text += concat(slice.kind == Slice::Kind::blocked ? ", waiting" : "", " for ",
                   printable(slice.cause()));
  }
  if (slice.tensor != nullptr) text += concat("; automatic, before ", slice.tensor);
  const Slice* named = with_users_line(slice);
  if (named == nullptr) return text;
  return concat(text, named == &slice ? "; at " : "; queued at ", describe_site(named->site));
}

/// A loop stalls in the same way on each turn, so each way is listed once.
std::string stalls(const Chart& chart, bool of_streams) {
  struct Kind {
    const Track* track = nullptr;
    const Slice* longest = nullptr;
    Time total = 0;
    std::size_t count = 0;
  };
  std::map<std::tuple<const Track*, const Track*, Site, Slice::Kind>, Kind> kinds;
  for (const Track& track : chart.tracks) {
    if ((track.device != nullptr) != of_streams) continue;
    for (const Slice& slice : track.others) {
      if (!is_stall(slice)) continue;
      const Slice* named = with_users_line(slice);
      Kind& kind = kinds[{&track, slice.on, named != nullptr ? named->site : 0, slice.kind}];
      if (kind.count++ == 0 || slice.duration() > kind.longest->duration()) kind.longest = &slice;
      kind.track = &track;
      kind.total += slice.duration();
    }
  }
  if (kinds.empty()) return "";
  std::vector<Kind> sorted;
  sorted.reserve(kinds.size());
  for (const auto& [key, kind] : kinds) sorted.push_back(kind);
  std::ranges::sort(sorted, std::greater<>(),
                    [](const Kind& kind) { return kind.longest->duration(); });
  sorted.resize(std::min(sorted.size(), kMostStalls));
  std::string text = concat("\nLongest stalls of ", of_streams ? "streams" : "the host", ":\n");
  for (const Kind& kind : sorted) {
    text += concat(printed("%10s  ", format_time(kind.longest->duration()).c_str()),
                   describe_stall(*kind.track, *kind.longest));
    if (kind.count > 1) {
      text += concat(" (", kind.count, " like it, ", format_time(kind.total), " in all)");
    }
    text += '\n';
  }
  return text;
}

}  // namespace

std::string summarize(const Chart& chart) {
  const Log& log = chart.log;
  const Time length = chart.length();
  std::string text = concat("Timeline of ", format_time(length), "\n");
  if (log.full_at != 0) {
    text += concat("Dropped ", log.dropped, " events: it stops where the limit of ",
                   format_bytes(log.limit), " was reached, and the trace took ",
                   format_time(chart.time_of(log.ended)), ". Raise the limit, or trace less.\n");
  } else if (log.dropped != 0) {
    text += concat("Dropped ", log.dropped, " events, whose times could not be had.\n");
  }
  if (log.unfinished != 0) {
    text += concat("Left out the unfinished work of ", log.unfinished,
                   log.unfinished == 1 ? " stream.\n" : " streams.\n");
  }
  return concat(text, "\n", stream_table(chart, length), overlap(chart), op_table(chart),
                stalls(chart, true), stalls(chart, false));
}

}  // namespace devhal::detail::trace

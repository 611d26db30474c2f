#include "tools/timeline/chart.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "base/text.h"

namespace devhal::detail::trace {
namespace {

/// So that every slice can be seen, and an arrow has somewhere to start.
constexpr Time kShortest = 4;

/// Lays out the streams' work and waits, each after all that it ran after.
class Placer {
 public:
  explicit Placer(Chart& chart) : chart_(chart), log_(chart.log) {}

  void place() {
    add_streams();
    add_work();
    add_origins();
    for (const Log::Wait& wait : log_.waits) add_wait(wait);
    for (auto& [timeline, streams] : streams_) {
      for (auto& [first, stream] : streams) place_through(stream, UINT64_MAX);
    }
    for (const Log::Pause& pause : log_.pauses) add_pause(pause);
    for (const auto& [point, nanoseconds] : log_.preemptions) {
      if (Slice* work = work_at(point)) work->preempted = std::min(nanoseconds, work->busy());
    }
    for (const Log::Blocked& blocked : log_.blocked) add_blocked(blocked);
    for (const Log::Range& range : log_.ranges) add_range(range);
  }

 private:
  struct Stream {
    Track* track;
    std::vector<std::uint64_t> seqs = {};      ///< Of the track's work.
    std::size_t placed = 0;                    ///< How much of that has its final times.
    Time free_from = 0;                        ///< The end of what is placed.
    std::map<std::uint64_t, Time> waits = {};  ///< Their ends, by the point that they come after.
    std::map<std::uint64_t, const Slice*> stalls = {};  ///< The waits that held it up, likewise.
  };

  void add_streams() {
    std::vector<const Log::Stream*> sorted;
    sorted.reserve(log_.streams.size());
    for (const Log::Stream& known : log_.streams) sorted.push_back(&known);
    // By device, and then by number: a label is "stream", the number, and more.
    std::ranges::sort(sorted, {}, [](const Log::Stream* known) {
      const std::string_view label = known->label;
      return std::tuple(known->device, label.find(' ', label.find(' ') + 1), label);
    });
    for (const Log::Stream* known : sorted) {
      Track& track = chart_.tracks.emplace_back(Track{known->label, &known->device, {}, {}});
      streams_[known->timeline].insert_or_assign(known->first_seq, Stream{&track});
    }
  }

  Stream* stream_at(Point point) {
    const auto streams = streams_.find(point.timeline);
    if (streams == streams_.end()) return nullptr;
    const auto after = streams->second.upper_bound(point.seq);
    return after == streams->second.begin() ? nullptr : &std::prev(after)->second;
  }

  void add_work(const Log::Work& work, Time end) {
    Stream* stream = stream_at(work.point);
    if (stream == nullptr) return;
    stream->seqs.push_back(work.point.seq);
    stream->track->work.push_back({chart_.time_of(work.begin), end, work.op, Slice::Kind::work});
  }

  void add_work() {
    for (const Log::Work& work : log_.work) add_work(work, chart_.time_of(work.end));
    // No marker is reached before it is recorded, and one on an idle queue is reached at once. So
    // the least offset between the two clocks that allows every marker is the true one.
    std::map<Device, Time> offsets;
    for (const Log::DeviceWork& work : log_.device_work) {
      if (const Stream* stream = stream_at(work.point)) {
        Time& offset = offsets.try_emplace(*stream->track->device, INT64_MIN).first->second;
        offset = std::max(offset, chart_.time_of(work.end) - work.done);
      }
    }
    for (const Log::DeviceWork& work : log_.device_work) {
      if (const Stream* stream = stream_at(work.point)) {
        add_work(work, work.done + offsets[*stream->track->device]);
      }
    }
  }

  /// The work from `first` through `last`, which are points of one stream.
  std::span<Slice> work_in(Point first, std::uint64_t last) {
    const Stream* stream = stream_at(first);
    if (stream == nullptr) return {};
    const auto begin = std::ranges::lower_bound(stream->seqs, first.seq);
    const auto end = std::ranges::upper_bound(stream->seqs, last);
    return std::span(stream->track->work).subspan(begin - stream->seqs.begin(), end - begin);
  }

  Slice* work_at(Point point) {
    const std::span<Slice> work = work_in(point, point.seq);
    return work.empty() ? nullptr : work.data();
  }

  void add_origins() {
    std::map<const Timeline*, std::map<std::uint64_t, Site>> origins;
    for (const auto& [point, site] : log_.origins) origins[point.timeline][point.seq] = site;
    for (const auto& [timeline, sites] : origins) {
      for (auto& [first, stream] : streams_[timeline]) {
        for (std::size_t i = 0; i < stream.seqs.size(); ++i) {
          stream.track->work[i].site = last_before(sites, stream.seqs[i] + 1);
        }
      }
    }
  }

  /// An accelerator starts work once it has been given it, and is free. Returns the last work.
  static const Slice* place_through(Stream& stream, std::uint64_t seq) {
    std::vector<Slice>& work = stream.track->work;
    const auto count =
        static_cast<std::size_t>(std::ranges::upper_bound(stream.seqs, seq) - stream.seqs.begin());
    for (; stream.placed < count; ++stream.placed) {
      Slice& slice = work[stream.placed];
      slice.begin = std::max(slice.begin, stream.free_from + 1);
      stream.free_from = slice.end = std::max(slice.end, slice.begin + kShortest);
    }
    return count == 0 ? nullptr : &work[count - 1];
  }

  static Time share(const Slice& part, const Slice& stall) {
    return std::min(part.end, stall.end) - std::max(part.begin, stall.begin);
  }

  static bool is_event(const Slice& work) { return work.name == std::string_view("record"); }

  /// Of a stream's work up to `last`: for a stream's wait, the last that is more than an event; for
  /// the host's, what took most of its time.
  static const Slice* culprit(const Slice& stall, const Track& track, const Slice* last) {
    const Slice* const first = track.work.data();
    constexpr int kMostEvents = 64;  // A stream may hold nothing else.
    for (int i = 0; i < kMostEvents && last != first && is_event(*last); ++i) --last;
    if (stall.kind != Slice::Kind::blocked) return last;
    const Slice* most = last;
    for (; last != first && std::prev(last)->end > stall.begin; --last) {
      if (share(*std::prev(last), stall) > share(*most, stall)) most = last - 1;
    }
    return most;
  }

  /// Whether a stall is due to a wait of the other stream, more than to that stream's own work.
  static bool is_passed_on(const Slice& stall, const Slice& wait) {
    if (wait.end <= stall.begin + kShortest || wait.unfinished != stall.unfinished) return false;
    const Slice* work = stall.waits_for;
    if (work == nullptr || is_event(*work)) return true;
    return stall.kind == Slice::Kind::blocked ? share(wait, stall) > share(*work, stall)
                                              : wait.end > work->end;
  }

  /// The entry for the latest point before `seq`, or zero.
  template <class Value>
  static Value last_before(const std::map<std::uint64_t, Value>& entries, std::uint64_t seq) {
    const auto later = entries.lower_bound(seq);
    return later == entries.begin() ? Value() : std::prev(later)->second;
  }

  bool is_cut_off(const Stream& stream, Point point) const {
    const auto cut = log_.cut_at.find(point.timeline);
    return cut != log_.cut_at.end() && cut->second <= point.seq &&
           (stream.seqs.empty() || stream.seqs.back() < point.seq);
  }

  /// Names the cause of a wait, and returns when that was complete.
  Time blame(Slice& slice, Point source) {
    Stream* other = stream_at(source);
    if (other == nullptr) return 0;
    slice.on = other->track;
    const Slice* last = place_through(*other, source.seq);
    const Slice* wait = last_before(other->stalls, source.seq);
    slice.unfinished = slice.holds_up == nullptr &&
                       ((wait != nullptr && wait->unfinished) || is_cut_off(*other, source));
    if (last != nullptr && !slice.unfinished) slice.waits_for = culprit(slice, *other->track, last);
    if (wait != nullptr && is_passed_on(slice, *wait)) {
      slice.through = std::exchange(slice.on, wait->on);
      slice.waits_for = wait->waits_for;
    }
    if (slice.unfinished) return chart_.length();
    return std::max(last != nullptr ? last->end : 0, last_before(other->waits, source.seq));
  }

  /// Waits come in the order of their submission, so those before their sources are placed.
  void add_wait(const Log::Wait& wait) {
    Stream* stream = stream_at({wait.after.timeline, wait.after.seq + 1});
    if (stream == nullptr) return;
    const bool automatic = !wait.tensor.empty();
    Slice slice{0, 0, automatic ? "automatic wait" : "wait",
                automatic ? Slice::Kind::automatic_wait : Slice::Kind::wait, wait.site};
    if (automatic) slice.tensor = wait.tensor.c_str();
    place_through(*stream, wait.after.seq);
    slice.begin = std::max(chart_.time_of(wait.time), stream->free_from + 1);
    const std::vector<Slice>& work = stream->track->work;
    if (stream->placed < work.size()) slice.holds_up = &work[stream->placed];
    slice.end = std::max(blame(slice, wait.source) + 2, slice.begin + kShortest);
    stream->waits[wait.after.seq] = stream->free_from = slice.end;
    const Slice& placed = stream->track->others.emplace_back(slice);
    if (placed.duration() > kShortest) stream->stalls[wait.after.seq] = &placed;
  }

  void add_pause(const Log::Pause& pause) {
    Slice* work = work_at(pause.point);
    if (work == nullptr) return;
    Slice slice{chart_.time_of(pause.begin), chart_.time_of(pause.end), pause.name,
                Slice::Kind::pause, work->site};
    slice.within_work = slice.begin >= work->begin;
    slice.end = std::min(slice.end, slice.within_work ? work->end : work->begin);
    if (slice.duration() < kShortest) return;
    if (slice.within_work) work->paused += slice.duration();
    stream_at(pause.point)->track->others.push_back(slice);
  }

  Slice make_slice(Ticks begin, Ticks end, const char* name, Slice::Kind kind, Site site) const {
    const Time from = chart_.time_of(begin);
    return {from, std::max(chart_.time_of(end), from + kShortest), name, kind, site};
  }

  Track& thread_track(int thread) {
    Track*& track = threads_[thread];
    if (track == nullptr) {
      track = &chart_.tracks.emplace_back();
      track->name = thread == getpid() ? "main thread" : concat("thread ", thread);
    }
    return *track;
  }

  void add_blocked(const Log::Blocked& blocked) {
    Slice slice =
        make_slice(blocked.begin, blocked.end, blocked.action, Slice::Kind::blocked, blocked.site);
    blame(slice, blocked.awaited);
    thread_track(blocked.thread).others.push_back(slice);
  }

  void add_range(const Log::Range& range) {
    if (range.end == 0) return;
    const char* name = range.name.c_str();
    const Stream* inside = stream_at(range.inside);
    (inside != nullptr ? *inside->track : thread_track(range.thread))
        .others.push_back(make_slice(range.begin, range.end, name, Slice::Kind::range, range.site));
    for (const auto& [stream, seqs] : range.work) {
      const Point first{stream.first, seqs.first};
      const std::span<Slice> work = work_in(first, seqs.last);
      if (work.empty()) continue;
      stream_at(first)->track->others.push_back(
          {work.front().begin, work.back().end, name, Slice::Kind::range_work, range.site});
    }
  }

  Chart& chart_;
  const Log& log_;
  std::map<const Timeline*, std::map<std::uint64_t, Stream>> streams_;
  std::map<int, Track*> threads_;
};

}  // namespace

std::string Slice::cause() const {
  std::string text = on->name;
  if (waits_for != nullptr) text = concat(waits_for->name, " on ", text);
  if (unfinished) text = concat("unfinished work on ", text);
  return through != nullptr ? concat(text, ", through ", through->name) : text;
}

bool Slice::has_users_line() const { return site != 0 && site != kLibrarySite; }

Chart::Chart(const Log& recorded) : log(recorded) { Placer(*this).place(); }

Time Chart::time_of(Ticks ticks) const {
  const auto since = static_cast<double>(std::max<Ticks>(ticks - log.began, 0));
  return std::llround(since * log.nanoseconds_per_tick);
}

}  // namespace devhal::detail::trace

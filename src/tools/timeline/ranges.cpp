#include "tools/timeline/ranges.h"

#include <unistd.h>

#include "base/thread.h"
#include "devhal/detail/frontend.h"
#include "devhal/trace.h"
#include "stream/stream_state.h"

namespace devhal {
namespace detail {
namespace {

/// The number of this thread's innermost `TraceRange`. A front end keeps its own for each task.
constinit thread_local std::uint64_t thread_range = 0;
/// Numbers are never used again, since a range may outlive its trace. Under `recording_lock`.
constinit std::uint64_t last_range = 0;

std::uint64_t task_range() {
  const Frontend* front = frontend();
  const std::uint64_t range = front != nullptr ? front->trace_range() : 0;
  return range != 0 ? range : caller_while_unlocked.trace_range;
}

}  // namespace

void trace::add_to_ranges(Recording& recording, StreamState& stream, std::uint64_t seq) {
  constexpr std::size_t kNodeBytes = 80;
  const auto add_from = [&](std::uint64_t innermost) {
    for (auto* range = recording.find_range(innermost); range != nullptr; range = range->outer) {
      if (range->end != 0) continue;
      const std::pair<Timeline*, std::uint64_t> key{&stream, stream.first_seq()};
      if (const auto known = range->work.find(key); known != range->work.end()) {
        known->second.last = seq;
      } else if (recording.admit(kNodeBytes)) {
        range->work.try_emplace(key, Log::Range::Seqs{seq, seq});
      }
    }
  };
  if (thread_range != 0) add_from(thread_range);
  add_from(task_range());
}

std::uint64_t begin_range(std::string_view name, std::uint64_t outer) noexcept {
  using namespace trace;
  if (!is_tracing()) return 0;
  const Site site = current_site();
  const int thread = thread_id();
  const Point inside = own_stream != nullptr ? latest(*own_stream) : Point{};
  introduce(inside);
  std::uint64_t number = 0;
  with_recording([&](Recording& recording) {
    if (!recording.admit(sizeof(Log::Range) + name.size())) return;
    Log::Range* open = recording.find_range(outer);
    while (open != nullptr && open->end != 0) open = open->outer;
    recording.log.ranges.push_back({std::string(name), site, thread, inside, open, ticks_now()});
    recording.ranges.push_back(&recording.log.ranges.back());
    number = ++last_range;
    if (recording.ranges.size() == 1) recording.first_range = number;
    ++recording.open_ranges;
  });
  return number;
}

void end_range(std::uint64_t range) noexcept {
  using namespace trace;
  if (range == 0) return;
  with_recording([&](Recording& recording) {
    if (Log::Range* open = recording.find_range(range)) {
      open->end = ticks_now();
      --recording.open_ranges;
    }
  });
}

}  // namespace detail

TraceRange::TraceRange(std::string_view name)
    : id_(detail::begin_range(name, detail::thread_range)), outer_(detail::thread_range) {
  if (id_ != 0) detail::thread_range = id_;
}

TraceRange::~TraceRange() {
  detail::end_range(id_);
  if (detail::thread_range == id_) detail::thread_range = outer_;
}

}  // namespace devhal

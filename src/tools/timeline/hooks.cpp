#include "tools/timeline/hooks.h"

#include <unistd.h>

#include <utility>

#include "base/text.h"
#include "devhal/trace.h"
#include "runtime/registry.h"
#include "stream/device_state.h"
#include "stream/stream_state.h"
#include "tools/timeline/blocked.h"
#include "tools/timeline/device_times.h"
#include "tools/timeline/recording.h"

namespace devhal {
namespace detail {
namespace trace {
namespace {

[[gnu::noinline]] void introduce(StreamState& stream) {
  StreamState::Watch& watch = stream.watch();
  Log::Stream known{&stream, watch.first_seq, stream.device().device(), stream.label()};
  with_recording([&](Recording& recording) {
    if (watch.trace.exchange(recording.number) == recording.number) return;
    if (recording.admit(sizeof known + known.label.size())) {
      recording.log.streams.push_back(std::move(known));
    }
  });
}

/// The same as `with_recording`, once the recording knows the stream.
template <class Change>
void with_stream(StreamState& stream, Change change) {
  for (bool known = false; !known;) {
    known = true;
    with_recording([&](Recording& recording) {
      known = stream.watch().trace.load(std::memory_order_relaxed) == recording.number;
      if (known) change(recording);
    });
    if (!known) introduce(stream);
  }
}

void add_wait(StreamState& stream, const Log::Wait& wait) {
  with_stream(stream_of(wait.source), [](Recording& /*recording*/) {});
  with_stream(stream, [&](Recording& recording) {
    if (recording.admit(sizeof wait + wait.tensor.size())) recording.log.waits.push_back(wait);
  });
}

void add_span(Log::Span span) {
  for (const Point point : {span.awaited, span.inside}) {
    if (point.timeline != nullptr) with_stream(stream_of(point), [](Recording& /*recording*/) {});
  }
  with_recording([&](Recording& recording) {
    if (!recording.admit(sizeof span + span.name.size())) return;
    recording.log.spans.push_back(std::move(span));
  });
}

/// "reading float32[4, 8] at 0x7f00 on cpu:0"
std::string describe_use(const Use& use, const Layout* layout) {
  std::string text = format_bytes(use.bytes());
  if (layout != nullptr) {
    text = concat(name(layout->dtype), "[");
    for (const std::int64_t extent : layout->shape) {
      text += concat(text.back() == '[' ? "" : ", ", extent);
    }
    text += ']';
  }
  const DeviceState& device = *use.block->device;
  const Address address = use.address();
  return concat(use.access == Access::read ? "reading " : "writing ", text, " at ",
                device.memory().traits().opaque
                    ? concat(hexadecimal(address.handle), "+", address.offset)
                    : hexadecimal(address.flat()),
                " on ", device.device().str());
}

/// Keeps the name that a launched function gave itself.
const char* name_of(Recording& recording, const char* op, const std::string& own) {
  if (const auto known = recording.log.names.find(own); known != recording.log.names.end()) {
    return known->c_str();
  }
  constexpr std::size_t kNodeBytes = 64;
  return recording.admit(kNodeBytes + own.size()) ? recording.log.names.insert(own).first->c_str()
                                                  : op;
}

/// A trace that runs out of memory loses an event, and leaves the program alone.
template <class Step>
void or_drop(Step step) noexcept {
  try {
    step();
  } catch (const std::exception&) {
    with_recording([](Recording& recording) { ++recording.log.dropped; });
  }
}

}  // namespace

void WorkScope::note_work(StreamState& stream, const char* op, std::uint64_t seq,
                          Ticks begin) noexcept {
  Log::Work work{{&stream, seq}, op, begin, now()};
  or_drop([&] {
    const StreamState::Watch& watch = stream.watch();
    std::shared_ptr<DeviceTimes> device_times;
    with_stream(stream, [&](Recording& recording) {
      if (watch.named_seq == seq) [[unlikely]]
        work.op = name_of(recording, op, watch.work_name);
      if (!recording.admit(stream.synchronous() ? sizeof work : sizeof(Log::DeviceWork))) {
        recording.log.cut_at.try_emplace(&stream, seq);
      } else if (stream.synchronous()) {
        recording.log.work.push_back(work);
      } else {
        device_times = recording.device_times;
      }
    });
    if (device_times) device_times->follow(stream, work);
  });
}

void note_wait(StreamState& stream, Point source) noexcept {
  // The point before a stream's first stands for no work of its own.
  if (source.timeline == &stream || source.seq + 1 == stream_of(source).watch().first_seq) return;
  or_drop([&] { add_wait(stream, {latest(stream), source, now(), current_site(), ""}); });
}

void note_automatic_waits(StreamState& stream, std::uint64_t seq, const Clock& waits, Uses uses,
                          const Layouts& layouts) noexcept {
  const Site site = current_site();
  or_drop([&] {
    for (const Point& source : waits) {
      const auto cause = std::ranges::find_if(uses, [&](const Use& use) {
        bool found = false;
        use.block->history.visit(use.range, [&](const History::Entry& old) {
          found |=
              old.point == source && (old.access == Access::write || use.access == Access::write);
        });
        return found;
      });
      if (cause == uses.end()) continue;
      const auto index = static_cast<std::size_t>(cause - uses.begin());
      const Point after{&stream, seq - 2};  // The waits take the number between.
      const Layout* layout = index < layouts.size() ? &layouts[index] : nullptr;
      add_wait(stream, {after, source, now(), site, describe_use(*cause, layout)});
    }
  });
}

void note_memory(Device device) noexcept {
  or_drop([&] {
    DeviceState* state = find_device(device);
    if (state == nullptr || state->failed()) return;
    const MemoryStats stats = state->pool().stats();
    with_recording([&](Recording& recording) {
      if (!recording.admit(sizeof(Log::Memory))) return;
      recording.log.memory.push_back(
          {device, now(), stats.allocated, stats.pending, stats.reserved});
    });
  });
}

void Blocked::note() const noexcept {
  or_drop([&] { add_span({action_, begin_, now(), site_, true, awaited_, {}, gettid()}); });
}

}  // namespace trace

bool is_tracing() noexcept { return tracing(); }

void name_running_function(std::string_view name) {
  if (own_stream == nullptr) return;
  own_stream->watch().work_name = concat("launch ", name);
  own_stream->watch().named_seq = own_stream->issued() + 1;
}

}  // namespace detail

TraceRange::TraceRange(std::string_view name) {
  using namespace detail;
  if (!tracing()) return;
  name_ = name;
  site_ = current_site();
  thread_ = gettid();
  begin_ = trace::now();
}

TraceRange::~TraceRange() {
  using namespace detail;
  if (begin_ == 0) return;
  const Point inside = own_stream != nullptr ? latest(*own_stream) : Point{};
  trace::or_drop([&] {
    trace::add_span({std::move(name_), begin_, trace::now(), site_, false, {}, inside, thread_});
  });
}

}  // namespace devhal

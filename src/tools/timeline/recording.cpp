#include "tools/timeline/recording.h"

#include <algorithm>

namespace devhal::detail::trace {

void add_stream(StreamState& stream) {
  Log::Stream known{&stream, stream.first_seq(), stream.device().device(), stream.label()};
  with_recording([&](Recording& recording) {
    if (knows(recording, stream)) return;
    recording.known_streams.resize(std::max(recording.known_streams.size(), stream.index() + 1));
    recording.last_origins.resize(recording.known_streams.size());
    recording.known_streams[stream.index()] = known.first_seq;
    if (recording.admit(sizeof known + known.label.size())) {
      recording.log.streams.push_back(std::move(known));
    }
  });
}

void introduce(Point point) noexcept {
  if (point.timeline == nullptr) return;
  or_drop([&] { with_stream(stream_of(point), [](Recording& /*recording*/) {}); });
}

}  // namespace devhal::detail::trace

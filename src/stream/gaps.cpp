#include "stream/gaps.h"

#include "pool/presence.h"
#include "stream/capture.h"
#include "stream/work.h"

namespace devhal::detail {

Gaps prepare_gaps(StreamState& stream, const char* op, Uses uses) {
  const bool checks = stream.synchronous() && stream.device().checks_hazards;
  Gaps gaps;
  if (!(checks || any_poison()) || is_capturing()) return gaps;
  for (Use use : uses) {
    if (!use.partial) continue;
    for (const ByteRange gap : uncommitted_in(*use.block, use.range)) {
      use.range = gap;
      forget_poison(stream, op, use);
      if (checks) gaps.push_back({use.address().flat(), use.address().flat() + use.bytes()});
    }
  }
  return gaps;
}

void forget_poison(StreamState& stream, const char* op, Use use) {
  use.access = Access::read;
  if (!any_poison() || !find_poison({&use, 1})) return;
  use.access = Access::write;
  if (std::ranges::all_of(conflicts_of(use), &Point::complete))
    return set_poison({&use, 1}, nullptr);
  if (!on_stream_thread()) submit_poison(stream, op, {&use, 1}, nullptr);
}

void forget_later_poison(const char* op, Use use) {
  use.access = Access::read;
  const Clock writers = conflicts_of(use);
  const auto writer = std::ranges::find_if_not(writers, &Point::complete);
  if (writer == writers.end() || on_stream_thread()) return;
  // A reader's stream waits for the writer already, whereas the writer's does not wait for it.
  Point last = *writer;
  use.access = Access::write;
  for (const Point& user : conflicts_of(use)) {
    if (user.timeline != writer->timeline && !user.complete()) last = user;
  }
  submit_poison(stream_of(last), op, {&use, 1}, nullptr);
}

}  // namespace devhal::detail

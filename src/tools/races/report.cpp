#include "tools/races/report.h"

#include <utility>

#include "base/text.h"
#include "stream/device_state.h"

namespace devhal::detail::races {

std::string describe(const Race& race) {
  const Allocation& block = *race.block;
  const bool imported = block.bytes == 0;  // Then the ranges are addresses.
  const auto bytes = [&](ByteRange range) {
    return imported ? concat("bytes [", hexadecimal(range.begin), ", ", hexadecimal(range.end), ")")
                    : concat("bytes [", range.begin, ", ", range.end, ")");
  };
  const auto line = [&](const Touch& touch, const std::string& stream) {
    std::string text = concat(touch.op, touch.access == Access::write ? " writes " : " reads ",
                              bytes(touch.range), " on ", stream);
    const char* before = ", at ";
    for (const std::string& place : describe_stack(touch.stack)) {
      text += concat(std::exchange(before, "\n            called from "), place);
    }
    return text;
  };
  const ByteRange both{std::max(race.first.range.begin, race.second.range.begin),
                       std::min(race.first.range.end, race.second.range.end)};
  std::string text = concat(
      "race on ", bytes(both), " of ",
      imported ? "imported memory" : concat("a block of ", format_bytes(block.bytes)), " on ",
      device_of(block).device().str(), "\n  first:  ", line(race.first, race.first_stream),
      "\n  second: ", line(race.second, race.second_stream), "\n  fix:    before the second, make ",
      race.second_stream, " wait for ", race.first_stream,
      ", with wait_stream() or with wait_event() on an event recorded after the first");
  if (race.another_thread_waited) {
    text +=
        "\n  note:   another thread has waited for the first, but the checker cannot see "
        "whether this one waited for that; repeat the wait here";
  }
  return text;
}

}  // namespace devhal::detail::races

#include "stream/host_wait.h"

#include <array>
#include <cstdio>

#include "base/text.h"
#include "stream/backlog.h"
#include "stream/capture.h"
#include "stream/failures.h"
#include "stream/poison.h"

namespace devhal::detail {

void finish_wait(const Moment& moment) {
  if (moment) notify(&Observer::host_waited, moment);
  if (any_poison()) sweep_poison(Progress::watch_all_issued);
  collect_backlog();
}

void wait_or_time_out(const char* action, Point point, Wait& wait) {
  Progress& stream = progress_of(point);
  if (stream.wait_complete(point.seq, wait)) return;
  std::array<char, 32> seconds{};
  std::snprintf(seconds.data(), seconds.size(), "%g", wait.timeout());
  throw TimeoutError(concat(action, ": ", stream.label(), " is still busy after ", seconds.data(),
                            " s; its work goes on, and the wait can be repeated"));
}

void host_wait(const char* action, Point point, const Moment& moment, Timeout timeout,
               Wait::Kind kind) {
  require_host_thread(action);
  require_no_capture(action);
  if (timeout || !progress_of(point).synchronous() || !point.complete()) {
    Wait wait(kind, timeout, action);
    wait_or_time_out(action, point, wait);
  }
  finish_wait(moment);
  progress_of(point).device().require_healthy();
  if (point.timeline->carries_failure()) report_failures(point);
}

}  // namespace devhal::detail

#include "devhal/trace.h"

#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "base/files.h"
#include "base/text.h"
#include "devhal/error.h"
#include "runtime/registry.h"
#include "stream/stream_state.h"
#include "tools/timeline/chart.h"
#include "tools/timeline/observer.h"

namespace devhal {

using namespace detail;

namespace {

constexpr std::size_t kLeastLimit = std::size_t{4} << 10;
constexpr std::size_t kMostLimit = std::size_t{4} << 30;

[[noreturn]] void refuse(const std::string& path, const std::error_code& error) {
  throw ValueError(concat("trace: cannot write ", quoted(path), ": ", error.message()));
}

}  // namespace

Trace::Trace(const std::string& path, std::size_t limit) {
  if (limit < kLeastLimit || limit > kMostLimit) {
    throw ValueError(concat("trace: the limit must be from ", format_bytes(kLeastLimit), " to ",
                            format_bytes(kMostLimit), ", not ", format_bytes(limit)));
  }
  try {
    path_ = replaceable_file(path);
  } catch (const std::system_error& error) {
    refuse(path, error.code());
  }
  trace::start_recording(limit);
  process_ = getpid();
}

Trace::~Trace() {
  try {
    stop(std::uncaught_exceptions() > exceptions_ ? Timeout(0) : Timeout());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "devhal: %s\n", error.what());
  }
}

void Trace::stop(Timeout timeout) {
  if (process_ != getpid()) return;
  std::optional<Wait> wait(std::in_place, Wait::Kind::spinning, timeout, "the end of the trace");
  process_ = 0;
  try {
    if (!on_stream_thread()) {
      for (const Point& point : work_in_flight()) stream_of(point).wait_complete(point.seq, *wait);
    }
  } catch (...) {  // Interrupted: what there is may show why it took so long.
    wait.reset();
    write();
    throw;
  }
  wait.reset();
  write();
}

void Trace::write() {
  const Unlocked unlocked;
  const trace::Log log = trace::stop_recording();
  const trace::Chart chart(log);
  summary_ = trace::summarize(chart);
  dropped_ = log.dropped;
  try {
    replace_file(path_, trace::chrome_json(chart, summary_));
  } catch (const std::system_error& error) {
    refuse(path_, error.code());
  }
}

}  // namespace devhal

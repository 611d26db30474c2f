// Returns from main while work that needs one of the program's statics is still queued. Another
// static then queues more.

#include <cstdio>

#include "devhal/devhal.h"

namespace {

struct Table {
  ~Table() { std::fputs("destroyed\n", stderr); }
};

/// Made before the device opens, so destroyed after its exit handler.
struct Logger {
  // NOLINTNEXTLINE(bugprone-exception-escape)
  ~Logger() {
    const devhal::Tensor ones = devhal::ones({1000, 1000});
    devhal::ops::matmul(ones, ones);
    devhal::current_stream().launch([] { std::fputs("late\n", stderr); });
  }
} logger;

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception should fail the test.
  const devhal::Stream stream;
  const devhal::StreamGuard guard(stream);
  static const Table table;  // Made after the device opens, so destroyed before its exit handler.
  const devhal::Tensor ones = devhal::ones({1000, 1000});
  devhal::ops::matmul(ones, ones);
  stream.launch([] { std::fputs("ran\n", stderr); });
}

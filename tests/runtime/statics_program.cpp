// Returns from main while work that needs one of the program's statics is still queued.

#include <cstdio>

#include "devhal/devhal.h"

namespace {

struct Table {
  ~Table() { std::fputs("destroyed\n", stderr); }
};

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception should fail the test.
  const devhal::Stream stream;
  const devhal::StreamGuard guard(stream);
  static const Table table;  // Made after the device opens, so destroyed before its exit handler.
  const devhal::Tensor ones = devhal::ones({1000, 1000});
  devhal::ops::matmul(ones, ones);
  stream.launch([] { std::fputs("ran\n", stderr); });
}

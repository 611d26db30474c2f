// Returns from main with work in flight, an error that nobody saw, and statics that hold handles.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <stdexcept>

#include "devhal/devhal.h"

namespace {

/// Built before any device opens, so destroyed after the runtime's exit handler.
struct Holder {
  std::optional<devhal::Stream> stream;
  devhal::Buffer buffer;
  ~Holder() {
    buffer = {};
    stream.reset();
    std::fputs("freed\n", stderr);
  }
} holder;

std::atomic<bool> exiting{false};

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception should fail the test.
  const devhal::Stream stream;
  holder.stream = stream;
  holder.buffer = devhal::Buffer(100);
  devhal::set_current_stream(stream);

  stream.launch([] { exiting.wait(false); });
  const devhal::Tensor ones = devhal::ones({300, 300});
  const devhal::Tensor product = devhal::ops::matmul(ones, ones);
  stream.launch([product] { std::fprintf(stderr, "drained %g\n", *product.data<float>()); },
                {product});
  stream.launch([] { throw std::runtime_error("late"); });
  std::atexit([] {
    exiting = true;
    exiting.notify_all();
  });
}

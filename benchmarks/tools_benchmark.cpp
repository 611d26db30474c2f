// What the race checker and a trace add to a tiny op in C++. Prints nanoseconds, for tools.py.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "devhal/devhal.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 5) {
    std::fputs("usage: tools_benchmark off|check|trace alone|complete CALLS FILE\n", stderr);
    return 2;
  }
  const std::string_view tool = argv[1];
  const bool complete = std::string_view(argv[2]) == "complete";
  const long calls = std::strtol(argv[3], nullptr, 10);
  const devhal::Tensor a = devhal::ones({2, 2});
  const devhal::Tensor b = devhal::ones({2, 2});
  const devhal::Stream stream = devhal::current_stream();
  const auto time = [&] {
    const auto start = std::chrono::steady_clock::now();
    for (long i = 0; i < calls; ++i) {
      const devhal::Tensor c = a + b;
      if (complete) stream.synchronize();
    }
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start);
  };
  time();
  std::optional<devhal::Trace> trace;
  if (tool == "check") devhal::configure({.hazards = devhal::Hazards::check});
  if (tool == "trace") trace.emplace(argv[4]);
  std::printf("%f\n", time().count() / static_cast<double>(calls));
}

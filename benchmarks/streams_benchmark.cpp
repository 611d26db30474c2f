// Streams beside their peers, interleaved. Prints one line of JSON per row, for compare.py.

#include <tbb/concurrent_queue.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "devhal/devhal.h"

namespace {

using devhal::Event;
using devhal::Stream;
using devhal::Tensor;

/// The peer: a thread that runs functions from oneTBB's bounded queue, of a stream's capacity.
class Worker {
 public:
  Worker() {
    queue_.set_capacity(2048);
    thread_ = std::jthread([this] {
      for (std::function<void()> task; queue_.pop(task), task;) task();
    });
  }
  ~Worker() { launch(nullptr); }  // NOLINT(bugprone-exception-escape)
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  void launch(std::function<void()> task) { queue_.push(std::move(task)); }
  void synchronize() {
    const auto done = std::make_shared<std::promise<void>>();
    launch([done] { done->set_value(); });
    done->get_future().wait();
  }

 private:
  tbb::concurrent_bounded_queue<std::function<void()>> queue_;
  std::jthread thread_;
};

void copy_on_all_cores(const devhal::Buffer& to, const devhal::Buffer& from, int times) {
  const auto cores =
      static_cast<std::size_t>(devhal::device_properties(devhal::Device()).multi_processor_count);
  const std::size_t part = to.size() / cores;
  std::vector<std::jthread> threads;
  threads.reserve(cores);
  for (std::size_t core = 0; core < cores; ++core) {
    threads.emplace_back([&, offset = core * part] {
      for (int i = 0; i < times; ++i) {
        std::memcpy(static_cast<char*>(to.data()) + offset,
                    static_cast<const char*>(from.data()) + offset, part);
      }
    });
  }
}

template <class Queue>
void empty_tasks(Queue& queue, int count) {
  for (int i = 0; i < count; ++i) queue.launch([] {});
  queue.synchronize();
}

/// Each side runs an empty task, records an event, and waits for the other's.
void ping_pong(std::vector<Stream>& streams, int rounds) {
  Event event;
  for (int i = 0; i < 2 * rounds; ++i) {
    streams[i % 2].launch([] {});
    event.record(streams[i % 2]);
    streams[1 - i % 2].wait_event(event);
  }
  devhal::synchronize();
}

/// The same, where an event is a token in another of oneTBB's queues.
void ping_pong(std::vector<Worker>& workers, int rounds) {
  std::vector<tbb::concurrent_bounded_queue<int>> tokens(2);
  for (int i = 0; i < 2 * rounds; ++i) {
    auto* const event = &tokens[i % 2];
    workers[i % 2].launch([event] { event->push(0); });  // The task and its record in one.
    workers[1 - i % 2].launch([event] {
      int token = 0;
      event->pop(token);
    });
  }
  for (Worker& worker : workers) worker.synchronize();
}

[[gnu::noinline]] void compute() {
  std::uint64_t state = 1;
  for (int i = 0; i < 500'000; ++i) {
    state = state * 6364136223846793005U + 1;
    asm volatile("" : "+r"(state));
  }
}

void matmuls(const std::vector<Stream>& streams, const Tensor& matrix, int count) {
  for (int i = 0; i < count; ++i) {
    const devhal::StreamGuard guard(streams[i % streams.size()]);
    devhal::ops::matmul(matrix, matrix);
  }
  devhal::synchronize();
}

class Comparison {
 public:
  explicit Comparison(int rounds) : rounds_(rounds) {}

  /// Each side does `units` units of work per call. The times printed are seconds per unit.
  void row(const char* key, int units, const std::function<void(int)>& ours,
           const std::function<void(int)>& peer) const {
    std::vector<std::string> samples(2);
    for (int round = -1; round < rounds_; ++round) {
      for (const int side : {0, 1}) {
        std::this_thread::sleep_for(
            std::chrono::milliseconds(20));  // Spinning threads fall asleep.
        const auto start = std::chrono::steady_clock::now();
        (side == 0 ? ours : peer)(units);
        const std::chrono::duration<double, std::nano> took =
            std::chrono::steady_clock::now() - start;
        if (round < 0) continue;
        samples[side] += (round == 0 ? "" : ", ") + std::to_string(took.count() / units) + "e-9";
      }
    }
    std::printf("{\"key\": \"%s\", \"devhal\": [%s], \"peer\": [%s]}\n", key, samples[0].c_str(),
                samples[1].c_str());
  }

 private:
  int rounds_;
};

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const Comparison comparison(argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 9);
  std::vector<Stream> pair = {Stream(), Stream()};
  std::vector<Worker> workers(2);

  comparison.row(
      "tasks", 1'000'000, [&](int n) { empty_tasks(pair[0], n); },
      [&](int n) { empty_tasks(workers[0], n); });
  comparison.row(
      "ping-pong", 30'000, [&](int n) { ping_pong(pair, n); },
      [&](int n) { ping_pong(workers, n); });
  comparison.row(
      "overlap", 100,
      [&](int n) {
        for (int i = 0; i < 2 * n; ++i) pair[i % 2].launch(compute);
        devhal::synchronize();
      },
      [](int n) {
        const auto work = [n] {
          for (int i = 0; i < n; ++i) compute();
        };
        const std::jthread first(work);
        const std::jthread second(work);
      });

  std::vector<Stream> many;
  many.reserve(64);
  for (int i = 0; i < 64; ++i) many.emplace_back();
  const Tensor matrix = devhal::full({512, 512}, 0.5);
  comparison.row(
      "64-streams", 128, [&](int n) { matmuls(many, matrix, n); },
      [&](int n) { matmuls({many[0]}, matrix, n); });

  // The floor of a large sum: copies that move as many bytes, in memory that is already mapped.
  constexpr std::int64_t kElements = 16 << 20;
  constexpr std::size_t kCopied = 3 * kElements * sizeof(float) / 2;
  const Tensor a = devhal::ones({kElements});
  const Tensor b = devhal::ones({kElements});
  const devhal::Buffer from(kCopied);
  const devhal::Buffer to(kCopied);
  std::memset(from.data(), 1, kCopied);
  comparison.row(
      "bandwidth", 20,
      [&](int n) {
        for (int i = 0; i < n; ++i) {
          const Tensor sum = a + b;
          devhal::synchronize();
        }
      },
      [&](int n) { copy_on_all_cores(to, from, n); });
}

#include "workloads.h"

#include <array>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>
#include <stdexcept>

#include "base/files.h"

namespace devhal::bench {
namespace {

using detail::Workload;
using Random = std::mt19937_64;
using Slots = std::vector<std::size_t>;

constexpr double kMiB = 1 << 20;

std::size_t log_uniform(Random& random, double low, double high) {
  return static_cast<std::size_t>(low * std::pow(high / low, std::ldexp(random() >> 11, -53)));
}

void free_all(Workload& workload, Slots& slots) {
  for (; !slots.empty(); slots.pop_back()) workload.free(slots.back());
}

/// Sizes and lifetimes with no pattern at all.
void churn(Workload& workload, Random& random) {
  Slots live;
  for (int i = 0; i < 20'000; ++i) {
    const std::size_t bytes = log_uniform(random, 256, 32 * kMiB);
    if (live.size() < 200) {
      live.push_back(workload.allocate(bytes));
    } else {
      std::size_t& slot = live[random() % live.size()];
      workload.free(slot);
      slot = workload.allocate(bytes);
    }
  }
}

/// Activations pile up and come off in reverse. `varies` gives each step another batch length.
void train(Workload& workload, Random& random, int steps, bool varies) {
  std::vector<std::size_t> widths(48);
  for (std::size_t& width : widths) workload.allocate(width = log_uniform(random, 2e4, 24 * kMiB));
  for (int step = 0; step < steps; ++step) {
    const std::size_t length = varies ? 20 + random() % 81 : 100;
    Slots saved;
    Slots gradients;
    for (const std::size_t width : widths) {
      const std::size_t scratch = workload.allocate(width * length / 40);
      saved.push_back(workload.allocate(width * length / 70));
      workload.free(scratch);
    }
    for (auto width = widths.rbegin(); width != widths.rend(); ++width, saved.pop_back()) {
      const std::size_t scratch = workload.allocate(*width * length / 55);
      gradients.push_back(workload.allocate(*width));
      workload.free(saved.back());
      workload.free(scratch);
    }
    free_all(workload, gradients);
  }
}

/// Requests overlap, and each regrows its caches at every token.
void serve(Workload& workload, Random& random) {
  struct Request {
    Slots caches;
    std::size_t tokens = 0;
    std::size_t last = 0;
  };
  std::array<Request, 12> requests;
  for (int round = 0; round < 300; ++round) {
    for (Request& request : requests) {
      if (request.tokens == request.last) {
        free_all(workload, request.caches);
        request.tokens = log_uniform(random, 16, 1500);
        request.last = request.tokens + 10 + random() % 100;
        for (int i = 0; i < 6; ++i)
          request.caches.push_back(workload.allocate(request.tokens * 12288));
      }
      ++request.tokens;
      for (std::size_t& cache : request.caches) {
        workload.free(std::exchange(cache, workload.allocate(request.tokens * 12288)));
      }
    }
  }
}

/// Many small blocks are joined into a few large ones, and those are cut up again.
void phases(Workload& workload, Random& random) {
  for (int round = 0; round < 6; ++round) {
    Slots parts;
    for (int i = 0; i < 4000; ++i)
      parts.push_back(workload.allocate(log_uniform(random, 4096, 5e5)));
    Slots tables{workload.allocate(log_uniform(random, 60 * kMiB, 120 * kMiB))};
    workload.allocate(log_uniform(random, 512, 8192));
    free_all(workload, parts);
    for (int i = 0; i < 5; ++i) {
      tables.push_back(workload.allocate(log_uniform(random, 40 * kMiB, 120 * kMiB)));
    }
    free_all(workload, tables);
  }
}

/// Images of all sizes pass through a queue.
void pipeline(Workload& workload, Random& random) {
  std::deque<std::size_t> queue;
  for (int i = 0; i < 3000; ++i) {
    const std::size_t bytes = log_uniform(random, 3e5, 12 * kMiB);
    const std::size_t decoded = workload.allocate(bytes);
    queue.push_back(workload.allocate(bytes * 3));
    workload.free(decoded);
    if (queue.size() > 32) {
      workload.free(queue.front());
      queue.pop_front();
    }
  }
}

constexpr std::array<std::pair<const char*, void (*)(Workload&, Random&)>, 6> kSynthetic{{
    {"made-up:steady",
     [](Workload& workload, Random& random) { train(workload, random, 20, false); }},
    {"made-up:ragged",
     [](Workload& workload, Random& random) { train(workload, random, 40, true); }},
    {"made-up:serve", serve},
    {"made-up:phases", phases},
    {"made-up:pipeline", pipeline},
    {"made-up:churn", churn},
}};

}  // namespace

std::vector<std::string> synthetic_names() {
  std::vector<std::string> names;
  names.reserve(kSynthetic.size());
  for (const auto& entry : kSynthetic) names.emplace_back(entry.first);
  return names;
}

Workload load_workload(const std::string& name, unsigned seed) {
  for (const auto& [own_name, make] : kSynthetic) {
    if (name != own_name) continue;
    Workload workload;
    Random random(seed);
    make(workload, random);
    return workload;
  }
  const std::string packed = detail::read_file(name);
  std::vector<detail::AllocationEvent> events(packed.size() / sizeof(detail::AllocationEvent));
  if (events.empty() || packed.size() % sizeof(events[0]) != 0 ||
      packed.find('\0') == packed.npos) {
    throw std::runtime_error(name + " holds no packed events: give CSV files to run.py");
  }
  std::memcpy(events.data(), packed.data(), packed.size());
  return Workload(events);
}

}  // namespace devhal::bench

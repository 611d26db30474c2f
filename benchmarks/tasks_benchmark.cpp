// Dependent tasks over slices of one buffer, beside OpenMP, oneTBB and StarPU. Prints Markdown.
// Usage: tasks_benchmark [TASKS]

#include <sys/resource.h>
#include <tbb/flow_graph.h>
#include <tbb/global_control.h>
#ifdef WITH_STARPU
#include <starpu.h>
#endif

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <deque>
#include <functional>
#include <latch>
#include <span>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "devhal/devhal.h"

namespace {

using devhal::Buffer;
using devhal::Region;
using devhal::Stream;

constexpr std::size_t kMostTasks = 100'000;
constexpr std::size_t kMostReplayed = 10'000;
constexpr int kRounds = 5;

/// One slice of the buffer. It fills a cache line, so that threads do not share lines by accident.
struct alignas(64) Cell {
  std::uint64_t value;
  friend bool operator==(const Cell&, const Cell&) = default;
};

/// Updates one cell from itself and up to three others.
struct Task {
  int target;
  std::size_t count;
  std::array<int, 3> sources;
  int stream;  ///< Only devhal is told where to run a task.

  std::span<const int> reads() const { return {sources.data(), count}; }
};

struct Workload {
  const char* name;
  int cells;
  std::vector<Task> tasks;
};

/// The result depends on the order, so that a missed dependency shows.
std::uint64_t mix(std::uint64_t value, std::uint64_t input) {
  return (value ^ (value >> 29)) * 0x9e3779b97f4a7c15 + input;
}

void run(const Task& task, Cell* cells) noexcept {
  std::uint64_t value = mix(cells[task.target].value, reinterpret_cast<std::uintptr_t>(&task));
  for (const int source : task.reads()) value = mix(value, cells[source].value);
  cells[task.target].value = value;
}

/// The same, and then about 5 microseconds of arithmetic.
void run_longer(const Task& task, Cell* cells) noexcept {
  run(task, cells);
  std::uint64_t value = cells[task.target].value;
  for (int i = 0; i < 2500; ++i) value = mix(value, i);
  cells[task.target].value = value;
}

using Body = void (*)(const Task&, Cell*) noexcept;

/// The streams take tasks in turn.
Workload chain(std::size_t tasks, int streams) {
  Workload work{"Chain", 1, {}};
  for (int i = 0; work.tasks.size() < tasks; ++i) work.tasks.push_back({0, 0, {}, i % streams});
  return work;
}

/// Two rows, each computed from three neighbours in the other. A stream has adjacent columns.
Workload stencil(const char* name, int width, std::size_t tasks, int cores) {
  Workload work{name, 2 * width, {}};
  for (int i = 0; work.tasks.size() < tasks; ++i) {
    const int x = i % width;
    const int to = i / width % 2 * width;
    const int from = width - to;
    work.tasks.push_back({to + x,
                          3,
                          {from + (x + width - 1) % width, from + x, from + (x + 1) % width},
                          x * cores / width});
  }
  return work;
}

/// The first tasks of a right-looking factorization. The streams take rows in turn.
Workload cholesky(std::size_t tasks, int cores) {
  constexpr int kTiles = 84;  // The fewest that give `kMostTasks`.
  const auto tile = [](int row, int column) { return row * (row + 1) / 2 + column; };
  Workload work{"Tiled Cholesky", tile(kTiles, 0), {}};
  for (int k = 0; k < kTiles; ++k) {
    work.tasks.push_back({tile(k, k), 0, {}, k % cores});
    for (int i = k + 1; i < kTiles; ++i) {
      work.tasks.push_back({tile(i, k), 1, {tile(k, k)}, i % cores});
    }
    for (int i = k + 1; i < kTiles; ++i) {
      for (int j = k + 1; j < i; ++j) {
        work.tasks.push_back({tile(i, j), 2, {tile(i, k), tile(j, k)}, i % cores});
      }
      work.tasks.push_back({tile(i, i), 1, {tile(i, k)}, i % cores});
    }
  }
  work.tasks.resize(tasks);
  return work;
}

template <class Function>
double nanoseconds(Function function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Cell* cells_of(const Buffer& buffer) { return static_cast<Cell*>(buffer.data()); }

Region slice(const Buffer& buffer, std::size_t cell) {
  return {buffer, cell * sizeof(Cell), sizeof(Cell)};
}

template <Body body>
void launch_all(const Workload& work, const Buffer& buffer, const std::vector<Stream>& streams) {
  Cell* const cells = cells_of(buffer);
  std::vector<Region> reads;
  std::vector<Region> writes;
  for (const Task& task : work.tasks) {
    reads.clear();
    writes.clear();
    for (const int source : task.reads()) reads.push_back(slice(buffer, source));
    reads.push_back(slice(buffer, task.target));
    writes.push_back(slice(buffer, task.target));
    streams[task.stream].launch([&task, cells] { body(task, cells); }, reads, writes);
  }
}

double with_devhal(const Workload& work, const Buffer& buffer, const std::vector<Stream>& streams) {
  return nanoseconds([&] {
    launch_all<run>(work, buffer, streams);
    for (const Stream& stream : streams) stream.synchronize();
  });
}

void submit_to_openmp(const Task* task, Cell* cells) {
  // clang-format off
#pragma omp task firstprivate(task, cells) depend(inout : cells[task->target]) \
    depend(iterator(std::size_t i = 0 : task->count), in : cells[task->sources[i]])
  // clang-format on
  run(*task, cells);
}

double with_openmp(const Workload& work, Cell* cells, int cores) {
  return nanoseconds([&] {
#pragma omp parallel num_threads(cores)
#pragma omp single
    for (const Task& task : work.tasks) submit_to_openmp(&task, cells);
  });
}

/// For each task, the earlier ones that it must follow. A flow graph has to be told these.
std::vector<std::vector<int>> predecessors(const Workload& work) {
  std::vector<int> writer(work.cells, -1);
  std::vector<std::vector<int>> readers(work.cells);
  std::vector<std::vector<int>> all;
  for (const Task& task : work.tasks) {
    const int index = static_cast<int>(all.size());
    // The readers of a cell follow its writer, so an edge from that writer would be redundant.
    std::vector<int> before = std::exchange(readers[task.target], {});
    if (before.empty()) before.push_back(writer[task.target]);
    for (const int source : task.reads()) {
      before.push_back(writer[source]);
      readers[source].push_back(index);
    }
    writer[task.target] = index;
    std::erase(before, -1);
    std::ranges::sort(before);
    before.erase(std::unique(before.begin(), before.end()), before.end());
    all.push_back(std::move(before));
  }
  return all;
}

template <class... Policy>
class FlowGraph {
 public:
  explicit FlowGraph(const Workload& work) : work_(work), edges_(predecessors(work)) {}

  template <Body body>
  void build(Cell* cells) {
    for (std::size_t i = 0; i < work_.tasks.size(); ++i) {
      auto& node = nodes_.emplace_back(
          graph_, [task = &work_.tasks[i], cells](const Message& message) noexcept {
            body(*task, cells);
            return message;
          });
      if (edges_[i].empty()) make_edge(start_, node);
      for (const int earlier : edges_[i]) make_edge(nodes_[earlier], node);
    }
  }

  void run_all() {
    start_.try_put({});
    graph_.wait_for_all();
  }

 private:
  using Message = tbb::flow::continue_msg;

  const Workload& work_;
  const std::vector<std::vector<int>> edges_;
  tbb::flow::graph graph_;
  tbb::flow::broadcast_node<Message> start_{graph_};
  std::deque<tbb::flow::continue_node<Message, Policy...>> nodes_;
};

/// Neither finding the edges nor destroying the graph is timed.
template <class... Policy>
double with_flow_graph(const Workload& work, Cell* cells) {
  FlowGraph<Policy...> graph(work);
  return nanoseconds([&] {
    graph.template build<run>(cells);
    graph.run_all();
  });
}

#ifdef WITH_STARPU
/// StarPU's workers poll, so they exist only during its own turn. Starting them is not timed, and
/// neither is registering the cells.
double with_starpu(const Workload& work, Cell* cells, int cores) {
  starpu_conf settings;
  starpu_conf_init(&settings);
  settings.ncpus = cores;
  settings.ncuda = settings.nopencl = 0;
  if (starpu_init(&settings) != 0) throw std::runtime_error("StarPU did not start");
  // With CPU workers alone the data never moves, so the tasks use the same body as the others'.
  static Cell* current = nullptr;
  current = cells;
  std::array<starpu_codelet, 4> codelets{};  // By the number of sources.
  for (int count = 0; count < 4; ++count) {
    starpu_codelet& codelet = codelets[count];
    codelet.cpu_funcs[0] = [](void**, void* task) { run(*static_cast<Task*>(task), current); };
    codelet.nbuffers = count + 1;
    for (int i = 0; i <= count; ++i) codelet.modes[i] = i == 0 ? STARPU_RW : STARPU_R;
  }
  std::vector<starpu_data_handle_t> handles(work.cells);
  for (int i = 0; i < work.cells; ++i) {
    starpu_variable_data_register(&handles[i], STARPU_MAIN_RAM,
                                  reinterpret_cast<std::uintptr_t>(&cells[i]), sizeof(Cell));
  }
  const double time = nanoseconds([&] {
    for (const Task& task : work.tasks) {
      starpu_task* job = starpu_task_create();
      job->cl = &codelets[task.count];
      job->cl_arg = const_cast<Task*>(&task);
      job->handles[0] = handles[task.target];
      for (std::size_t i = 0; i < task.count; ++i) job->handles[i + 1] = handles[task.sources[i]];
      if (starpu_task_submit(job) != 0) throw std::runtime_error("StarPU refused a task");
    }
    starpu_task_wait_for_all();
  });
  for (starpu_data_handle_t handle : handles) starpu_data_unregister(handle);
  starpu_shutdown();
  return time;
}
#endif

struct Contender {
  const char* name;
  std::function<double()> time;
};

/// Returns each contender's median time for a task. They take turns, and every result is checked.
std::vector<double> measure(const std::vector<Contender>& contenders, const Workload& work,
                            Body body, Cell* cells) {
  std::vector<Cell> expected(work.cells);
  for (const Task& task : work.tasks) body(task, expected.data());
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      std::fill_n(cells, work.cells, Cell{});
      // The previous contender's threads stop spinning meanwhile.
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      times[i].push_back(contenders[i].time() / static_cast<double>(work.tasks.size()));
      if (!std::equal(expected.begin(), expected.end(), cells)) {
        throw std::runtime_error(std::string(work.name) + ": wrong result from " +
                                 contenders[i].name);
      }
    }
  }
  std::vector<double> medians(times.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

void compare_tasks(const Workload& work, const std::vector<Stream>& streams) {
  const int cores = static_cast<int>(streams.size());
  const Buffer buffer(work.cells * sizeof(Cell), devhal::Device());
  Cell* const cells = cells_of(buffer);
  const std::vector<Contender> contenders{
      {"devhal", [&] { return with_devhal(work, buffer, streams); }},
      {"OpenMP", [&] { return with_openmp(work, cells, cores); }},
      {"oneTBB", [&] { return with_flow_graph<>(work, cells); }},
      {"lightweight oneTBB", [&] { return with_flow_graph<tbb::flow::lightweight>(work, cells); }},
#ifdef WITH_STARPU
      {"StarPU", [&] { return with_starpu(work, cells, cores); }},
#endif
  };
  const std::vector<double> time = measure(contenders, work, run, cells);
  std::printf("| %s | %.0f | %.0f | %.0f | %.0f | %.2fx |", work.name, time[0], time[1], time[2],
              time[3], time[0] / std::min({time[1], time[2], time[3]}));
  if (contenders.size() > 4) {
    std::printf(" %.0f | %.2fx |\n", time[4], time[0] / time[4]);
  } else {
    std::puts(" needs libstarpu-dev | |");
  }
}

/// Both sides build their graphs first, and only running them is timed.
template <Body body>
void compare_replays(const Workload& work, const char* task_size) {
  const std::vector<Stream> streams = {Stream(devhal::Device()), Stream(devhal::Device())};
  const Buffer buffer(work.cells * sizeof(Cell), devhal::Device());
  Cell* const cells = cells_of(buffer);
  const devhal::Graph graph([&] { launch_all<body>(work, buffer, streams); });
  FlowGraph<> flow(work);
  FlowGraph<tbb::flow::lightweight> lightweight(work);
  flow.build<body>(cells);
  lightweight.build<body>(cells);
  const auto replay = [&] {
    graph.replay(streams[0]);
    streams[0].synchronize();
  };
  const auto loop = [&] {
    for (const Task& task : work.tasks) body(task, cells);
  };
  const std::vector<Contender> contenders{
      {"a loop", [&] { return nanoseconds(loop); }},
      {"devhal", [&] { return nanoseconds(replay); }},
      {"oneTBB", [&] { return nanoseconds([&] { flow.run_all(); }); }},
      {"lightweight oneTBB", [&] { return nanoseconds([&] { lightweight.run_all(); }); }},
  };
  const std::vector<double> time = measure(contenders, work, body, cells);
  std::printf("| %s, %s | %.0f | %.0f | %.0f | %.0f | %.2fx |\n", work.name, task_size, time[0],
              time[1], time[2], time[3], time[1] / std::min(time[2], time[3]));
}

constexpr std::size_t kQueued = 1900;
constexpr std::size_t kTimed = 100;  // With those queued, they still fit in a stream's queue.

/// The time of one launch on a held stream, after `kQueued` others. Each writes its own region.
double launch_behind_others(const Stream& stream, const std::vector<std::vector<Region>>& regions) {
  std::latch gate(1);
  std::size_t ran = 0;
  const auto launch = [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) stream.launch([&ran] { ++ran; }, {}, regions[i]);
  };
  stream.launch([&gate] { gate.wait(); });
  launch(0, kQueued);
  const double time = nanoseconds([&] { launch(kQueued, regions.size()); });
  gate.count_down();
  stream.synchronize();
  if (ran != regions.size()) throw std::runtime_error("some launches did not run");
  return time / kTimed;
}

void compare_launches(const Stream& stream) {
  const Buffer buffer((kQueued + kTimed) * sizeof(Cell), devhal::Device());
  std::vector<std::vector<Region>> slices;
  std::vector<std::vector<Region>> blocks;
  for (std::size_t i = 0; i < kQueued + kTimed; ++i) {
    slices.push_back({slice(buffer, i)});
    blocks.push_back({Buffer(sizeof(Cell), devhal::Device())});
  }
  std::vector<double> on_slice;
  std::vector<double> on_block;
  for (int round = 0; round < 51; ++round) {
    on_slice.push_back(launch_behind_others(stream, slices));
    on_block.push_back(launch_behind_others(stream, blocks));
  }
  std::puts("| ns per launch | On a slice | On a block of its own | Ratio |\n|---|---|---|---|");
  std::printf("| With 1,900 others queued | %.0f | %.0f | %.2fx |\n\n", median(on_slice),
              median(on_block), median(on_slice) / median(on_block));
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t tasks = kMostTasks;
  if (argc > 1) {
    const std::string_view text = argv[1];
    const auto [end, error] = std::from_chars(text.begin(), text.end(), tasks);
    if (argc > 2 || error != std::errc() || end != text.end() || tasks == 0 || tasks > kMostTasks) {
      throw std::runtime_error("the one argument is the number of tasks, from 1 to 100000");
    }
  }
  // A lightweight node calls its successors, so a chain of them needs a deep stack.
  constexpr std::size_t kStack = std::size_t{120} << 20;
  rlimit stack{};
  getrlimit(RLIMIT_STACK, &stack);
  stack.rlim_cur = std::max<rlim_t>(stack.rlim_cur, kStack);
  if (setrlimit(RLIMIT_STACK, &stack) != 0) throw std::runtime_error("raise `ulimit -Hs`");
  const int cores = devhal::device_properties(devhal::Device()).multi_processor_count;
  const tbb::global_control deep(tbb::global_control::thread_stack_size, kStack);
  const tbb::global_control wide(tbb::global_control::max_allowed_parallelism, cores);
  std::vector<Stream> streams;
  streams.reserve(cores);
  for (int i = 0; i < cores; ++i) streams.emplace_back(devhal::Device());

  compare_launches(streams[0]);
  std::printf(
      "| ns per task, on %d cores | devhal | OpenMP | oneTBB | oneTBB, lightweight "
      "| Over the fastest of those | StarPU | Over StarPU |\n|---|---|---|---|---|---|---|---|\n",
      cores);
  compare_tasks(chain(tasks, 1), streams);
  compare_tasks(stencil("Stencil, 32 wide", 32, tasks, cores), streams);
  compare_tasks(stencil("Stencil, 1,024 wide", 1024, tasks, cores), streams);
  compare_tasks(cholesky(tasks, cores), streams);

  const std::size_t replayed = std::min(tasks, kMostReplayed);
  std::printf(
      "\n| ns per task, in a replay of %zu from two streams | A plain loop | devhal | oneTBB "
      "| oneTBB, lightweight | Over the faster oneTBB |\n|---|---|---|---|---|---|\n",
      replayed);
  const std::array graphs = {chain(replayed, 2), stencil("Stencil, 32 wide", 32, replayed, 2),
                             cholesky(replayed, 2)};
  for (const Workload& work : graphs) compare_replays<run>(work, "tiny tasks");
  for (const Workload& work : graphs) compare_replays<run_longer>(work, "longer tasks");
} catch (const std::exception& error) {
  std::fprintf(stderr, "tasks_benchmark: %s\n", error.what());
  return 1;
}

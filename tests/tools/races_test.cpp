#include <bitset>
#include <map>
#include <optional>
#include <random>
#include <thread>

#include "support/streams.h"

namespace devhal::testing {
namespace {

class Races : public OnTestDevice {
 protected:
  void SetUp() override {
    OnTestDevice::SetUp();
    configure({.hazards = Hazards::check});
  }
  void TearDown() override {
    configure({.hazards = Hazards::order});
    OnTestDevice::TearDown();
  }
};

/// Happens-before by brute force: each step is a node that knows all its ancestors.
class Graph {
 public:
  using Nodes = std::bitset<256>;
  struct Use {
    int tensor;
    int begin;
    int end;
    bool writes;
  };

  /// Adds a step on a stream, after its last one, the host's last wait and `after`.
  void step(Nodes& stream, const Nodes& after = {}) {
    stream |= host | after;
    stream.set(nodes_++);
  }

  /// Adds a step with uses, unless it races with an earlier one.
  bool use(Nodes& stream, const std::vector<Use>& uses) {
    for (const auto& [node, old] : uses_) {
      for (const Use& use : uses) {
        const bool conflict = use.tensor == old.tensor && (use.writes || old.writes) &&
                              std::max(use.begin, old.begin) < std::min(use.end, old.end);
        if (conflict && !stream[node] && !host[node]) return false;
      }
    }
    for (const Use& use : uses) uses_.emplace_back(nodes_, use);
    step(stream);
    return true;
  }

  void forget(int tensor) {
    std::erase_if(uses_, [&](const auto& entry) { return entry.second.tensor == tensor; });
  }

  Nodes host;

 private:
  std::size_t nodes_ = 0;
  std::vector<std::pair<std::size_t, Use>> uses_;
};

/// Makes random calls on the runtime and on the graph, and compares their verdicts.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, std::vector<Stream>& streams) : random_(seed), streams_(streams) {
    for (int i = 0; i < kTensors; ++i) tensors_.push_back(empty({kRows}, DType::float32, host_));
  }

  void step() {
    const int s = below(kStreams);
    const int other = below(kStreams);
    const int e = below(kEvents);
    const int choice = below(32);
    if (choice < 18) return access(s, choice);
    if (choice < 21) {
      // An event stays with its first device.
      if (events_[e].recorded() && event_devices_[e] != streams_[s].device()) events_[e] = Event();
      event_devices_[e] = streams_[s].device();
      events_[e].record(streams_[s]);
      graph_.step(on_[s]);
      recorded_[e] = on_[s];
    } else if (choice < 24) {
      events_[e].wait(streams_[s]);
      graph_.step(on_[s], recorded_[e]);
    } else if (choice < 27) {
      streams_[s].wait_stream(streams_[other]);
      graph_.step(on_[s], on_[other]);
    } else if (choice == 27) {
      streams_[s].synchronize();
      graph_.host |= on_[s];
    } else if (choice == 28) {
      events_[e].synchronize();
      graph_.host |= recorded_[e];
    } else if (choice == 29) {
      std::ignore = streams_[s].query() && events_[e].query();
    } else {
      rarely(s);
    }
  }

  static constexpr int kStreams = 4;
  int races = 0;
  int ordered = 0;

 private:
  static constexpr int kTensors = 3;
  static constexpr int kRows = 8;
  static constexpr int kEvents = 2;

  int below(int bound) { return static_cast<int>(random_() % bound); }

  void rarely(int s) {
    const Device device = streams_[s].device();
    const int choice = below(6);
    if (choice == 0) {
      synchronize(device);
      graph_.host |= dropped_[device];
      for (int i = 0; i < kStreams; ++i) {
        if (streams_[i].device() == device) graph_.host |= on_[i];
      }
    } else if (choice == 1) {
      streams_[s] = Stream(device);
      dropped_[device] |= std::exchange(on_[s], {});
    } else {  // The new one may get the old one's memory, with its work pending.
      const int t = below(kTensors);
      tensors_[t] = empty({}, DType::float32, host_);
      tensors_[t] = empty({kRows}, DType::float32, host_);
      graph_.forget(t);
    }
  }

  Graph::Use rows(int count, bool writes) {
    const int begin = below(kRows - count + 1);
    return {below(kTensors), begin, begin + count, writes};
  }
  Tensor view(const Graph::Use& use) { return tensors_[use.tensor].slice(use.begin, use.end); }

  void access(int s, int kind) {
    const int count = below(4) == 0 ? kRows : below(4);
    const Graph::Use read = rows(count, false);
    const Graph::Use written = rows(count, true);
    const Stream& stream = streams_[s];
    const StreamGuard guard(stream);
    const auto compare = [&](const std::vector<Graph::Use>& uses, const auto& call) {
      const bool expected = graph_.use(on_[s], uses);
      bool actual = true;
      try {
        call();
      } catch (const RaceError&) {
        actual = false;
      }
      EXPECT_EQ(actual, expected) << "kind " << kind << " on stream " << s;
      ++(actual ? ordered : races);
      return actual;
    };
    // Only its own device's streams run ops on a tensor.
    if (stream.device() != Device()) kind = 12 + kind % 6;
    if (kind < 5) {
      compare({read}, [&] { ops::neg(view(read)); });
    } else if (kind < 8) {
      compare({written}, [&] { view(written).copy_(1); });
    } else if (kind < 10) {
      // Operands that overlap are first copied, in a step of their own.
      if (read.tensor == written.tensor) return;
      compare({read, written}, [&] { view(written) += view(read); });
    } else if (kind < 12) {
      const bool waited = compare({read}, [&] { view(read).to_vector<float>(); });
      if (waited && count != 0) graph_.host |= on_[s];
    } else if (kind < 15) {
      compare({read}, [&] { stream.launch([] {}, {view(read)}); });
    } else if (kind < 17) {
      compare({read, written}, [&] { stream.launch([] {}, {view(read)}, {view(written)}); });
    } else {
      compare({written}, [&] { const StreamAccess native(stream, {}, {view(written)}); });
    }
  }

  std::mt19937 random_;
  const Device host_ = test_host();
  std::vector<Stream>& streams_;
  std::vector<Tensor> tensors_;
  std::array<Event, kEvents> events_{Event(), Event()};
  std::array<Device, kEvents> event_devices_;
  Graph graph_;
  std::array<Graph::Nodes, kStreams> on_{};
  std::array<Graph::Nodes, kEvents> recorded_{};
  std::map<Device, Graph::Nodes> dropped_;
};

TEST_F(Races, AgreesWithABruteForceGraphOnRandomPrograms) {
  const bool on_cpu = test_device().is_host();
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  const unsigned programs = on_cpu ? 500 : 30;
#else
  const unsigned programs = on_cpu ? 10'000 : 200;
#endif
  const Device other = on_cpu ? Device(DeviceType::cpu, 1) : test_device();
  std::vector<Stream> streams = {default_stream(Device()), Stream(Device()), Stream(Device()),
                                 Stream(other)};
  int races = 0;
  int ordered = 0;
  for (unsigned seed = 0; seed < programs && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomProgram program(seed, streams);
    for (int i = 0; i < 40 && !HasFailure(); ++i) program.step();
    races += program.races;
    ordered += program.ordered;
    if (seed % 8 != 0) continue;
    synchronize(Device());  // Lets the strands of dropped streams be used again.
    synchronize(other);
  }
  EXPECT_GT(races, programs);
  EXPECT_GT(ordered, 10 * programs);
}

TEST_F(Races, ReportNamesBothOpsStreamsLinesAndTheBytes) {
  const Stream producer(current_device(), {.name = "producer"});
  const Stream consumer(current_device(), {.name = "consumer"});
  const Tensor x = empty({8});
  int first_line = 0;
  {
    const StreamGuard guard(producer);
    first_line = __LINE__ + 1;
    x.slice(0, 4).copy_(1);
  }
  const StreamGuard guard(consumer);
  const int second_line = __LINE__ + 1;
  const std::string text = message_of<RaceError>([&] { std::ignore = -x.slice(2, 8); });
  const auto label = [](const Stream& stream) {
    return "stream " + std::to_string(stream.id()) + " '" + stream.name() + "' of " +
           stream.device().str();
  };
  for (const std::string& part : {std::string("race on bytes [8, 16) of a block of 32 B"),
                                  "copy_ writes bytes [0, 16) on " + label(producer),
                                  "neg reads bytes [8, 32) on " + label(consumer),
                                  "races_test.cpp:" + std::to_string(first_line) + " ",
                                  "races_test.cpp:" + std::to_string(second_line) + " ",
                                  "make " + label(consumer) + " wait for " + label(producer)}) {
    EXPECT_NE(text.find(part), text.npos) << part << " is not in\n" << text;
  }
}

TEST_F(Races, AWaitThatTimesOutOrdersNothing) {
  const Stream first;
  const Stream second;
  const Tensor x = empty({4}, DType::float32, test_host());
  const Gate gate(first, {}, {x});
  EXPECT_THROW(first.synchronize(0), TimeoutError);
  EXPECT_THROW(synchronize(current_device(), 0), TimeoutError);
  EXPECT_THROW(second.launch([] {}, {x}), RaceError);
}

TEST_F(Races, AWaitThatReportsAFailureStillOrders) {
  const Stream first;
  const Tensor x = empty({4}, DType::float32, test_host());
  first.launch([] { throw std::runtime_error("boom"); }, {x});
  EXPECT_THROW(first.synchronize(), DeviceError);
  EXPECT_NO_THROW(Stream().launch([] {}, {}, {x}));
}

TEST_F(Races, AThreadMayHandOverWhatItHasWaitedFor) {
  std::optional<Tensor> waited;
  std::optional<Tensor> not_waited;
  std::thread([&] {
    const Stream own(test_device());
    const StreamGuard guard(own);
    waited = ones({4});
    own.synchronize();
    not_waited = ones({4});
  }).join();
  EXPECT_NO_THROW(-*waited);
  EXPECT_THROW(-*not_waited, RaceError);
}

TEST_F(Races, AnotherThreadsWaitDoesNotHideARaceWithinThisOne) {
  const Tensor x = ones({4});
  std::thread([] { synchronize(test_device()); }).join();
  const StreamGuard guard{Stream()};
  const std::string text = message_of<RaceError>([&] { -x; });
  EXPECT_NE(text.find("another thread has waited"), text.npos) << text;
}

TEST_F(Races, ManySlicesAreKeptApart) {
  constexpr int kRows = 5000;  // More than the runtime's own history keeps exactly.
  const Tensor x = empty({kRows}, DType::float32, Device());
  const std::array streams = {Stream(Device()), Stream(Device())};
  for (int pass = 0; pass < 2; ++pass) {
    for (int row = 0; row < kRows; ++row) {
      const StreamGuard guard(streams[row % 2]);
      x[row].copy_(pass);
    }
  }
  const StreamGuard guard(streams[0]);
  EXPECT_THROW(x[1].copy_(0), RaceError);
}

// Last, since it renames the rest of the file.
#line 1000 "/projects/c++/engine.cpp"
TEST_F(Races, AUsersFolderMayHaveTheNameOfTheStandardLibrarys) {
  const Tensor x = ones({4});
  const StreamGuard guard{Stream()};
  const std::string text = message_of<RaceError>([&] { std::ignore = -x; });
  EXPECT_NE(text.find("at /projects/c++/engine.cpp:1001 "), text.npos) << text;
}

}  // namespace
}  // namespace devhal::testing

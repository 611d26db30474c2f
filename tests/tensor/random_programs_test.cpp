// Random multi-stream programs must give what running them serially gives, also when parts
// of them are captured and replayed.

#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <utility>

#include "support/streams.h"

namespace devhal {
namespace {

using namespace testing;
using RandomPrograms = OnTestDevice;
using Values = std::vector<std::uint32_t>;  // int32, wrapping as the ops do.

constexpr std::int64_t kRows = 4;

/// A tensor, and what serial execution says that it holds.
struct Variable {
  Tensor tensor;
  std::shared_ptr<Values> values;
};

/// What some work does to the values. It holds no tensor, so that temporaries stay temporary.
using Effect = std::function<void()>;

struct Captured {
  Graph graph;
  std::vector<Effect> effects;
};

class Program {
 public:
  Program(unsigned seed, std::int64_t columns) : random_(seed), columns_(columns) {
    for (int i = 0; i < 4; ++i) streams_.push_back(new_stream());
    for (int i = 0; i < 5; ++i) variables_.push_back(new_variable());
  }

  void step() {
    const StreamGuard guard(pick(streams_));
    switch (below(16)) {
      case 0: pick(variables_) = new_variable(); break;
      case 1:
      case 2: combine(); break;
      case 3:
      case 4: add_rows_in_place(); break;
      case 5: copy_rows(); break;
      case 6: scramble_on_the_host(); break;
      case 7: close_a_gate(); break;
      case 8: open_a_gate(); break;
      case 9: current_stream().wait_event(pick(streams_).record_event()); break;
      case 10: pick(streams_) = new_stream(); break;
      case 11: blend_in_a_kernel(); break;
      case 12: capture(); break;
      case 13:
      case 14: replay(pick(graphs_)); break;
      default:
        if (!capturing_ && below(4) == 0) check(pick(variables_));
    }
  }

  void finish() {
    for (const Variable& variable : variables_) check(variable);
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  template <class T>
  T& pick(std::vector<T>& items) {
    return items[random_() % items.size()];
  }

  Stream new_stream() { return Stream(test_device(), {.priority = -static_cast<int>(below(2))}); }

  /// Applies the effect of work that was just queued, or keeps it for the replays of its graph.
  void expect(Effect effect) {
    if (capturing_) return capturing_->effects.push_back(std::move(effect));
    effect();
  }

  Variable new_variable() {
    const auto first = static_cast<std::uint32_t>(below(1000));
    const auto values = std::make_shared<Values>(kRows * columns_);
    if (below(2) == 0) {
      expect([=] { std::ranges::fill(*values, first); });
      return {full({kRows, columns_}, first, DType::int32), values};
    }
    std::iota(values->begin(), values->end(), first);  // A graph too copies the data only once.
    return {Tensor(values->data(), {kRows, columns_}, DType::int32), values};
  }

  /// Replaces a variable with a function of two, which frees memory while work may be pending.
  template <class OnTensors, class OnValues>
  void replace(OnTensors on_tensors, OnValues on_values) {
    const Variable& a = pick(variables_);
    const Variable& b = pick(variables_);
    Variable result{on_tensors(a.tensor, b.tensor), std::make_shared<Values>(kRows * columns_)};
    expect([=, x = a.values, y = b.values, z = result.values] {
      std::ranges::transform(*x, *y, z->begin(), on_values);
    });
    pick(variables_) = std::move(result);
  }

  void combine() {
    const auto formula = [](const auto& x, const auto& y) { return x * 3 - y; };
    replace(formula, formula);
  }

  void blend_in_a_kernel() {
    if (test_device().type() == DeviceType::ascend) return combine();  // It compiles no kernels.
    const auto mask = static_cast<std::int32_t>(below(1000));
    replace(
        [&](const Tensor& x, const Tensor& y) {
          Tensor z = empty(x.shape(), DType::int32);
          blend_({x, y, z, mask}, {.items = z.size()});
          return z;
        },
        [=](std::uint32_t x, std::uint32_t y) { return x ^ (y | mask); });
  }

  /// Applies an op to random rows of two variables, which may be the same and overlap.
  template <class OnTensors, class OnValues>
  void on_rows(OnTensors on_tensors, OnValues on_values) {
    const Variable& to = pick(variables_);
    const Variable& from = pick(variables_);
    const std::int64_t rows = 1 + below(kRows);
    const std::int64_t target = below(kRows - rows + 1);
    const std::int64_t source = below(kRows - rows + 1);
    on_tensors(to.tensor.slice(target, target + rows), from.tensor.slice(source, source + rows));
    expect([=, columns = columns_, written = to.values, read = from.values] {
      const Values before(read->begin() + source * columns, read->end());
      for (std::int64_t i = 0; i < rows * columns; ++i) {
        on_values((*written)[target * columns + i], before[i]);
      }
    });
  }

  void add_rows_in_place() {
    on_rows([](const Tensor& to, const Tensor& from) { to += from; },
            [](std::uint32_t& to, std::uint32_t from) { to += from; });
  }

  void copy_rows() {
    // A graph holds the work of one device, and cpu:1 would copy for itself beside cpu:0.
    const Device via = below(2) == 0 ? test_device() : Device(DeviceType::cpu, capturing_ ? 0 : 1);
    on_rows([=](const Tensor& to, const Tensor& from) { to.copy_(from.to(via)); },
            [](std::uint32_t& to, std::uint32_t from) { to = from; });
  }

  /// The function holds only pointers, so the runtime alone keeps their memory valid.
  void scramble_on_the_host() {
    on_rows(
        [](const Tensor& to, const Tensor& from) {
          const Tensor input = from.to(test_host());
          const Tensor output = empty(to.shape(), DType::int32, test_host());
          current_stream().launch(
              [in = input.data<std::int32_t>(), out = output.data<std::int32_t>(), n = to.size()] {
                std::transform(in, in + n, out, [](std::int32_t x) { return x ^ 0x5a5a; });
              },
              {input}, {output});
          to.copy_(output);
        },
        [](std::uint32_t& to, std::uint32_t from) { to = from ^ 0x5a5aU; });
  }

  /// Captures some steps in place of an older graph, whose replays may still be queued.
  void capture() {
    if (capturing_) return;
    capturing_.emplace();
    capturing_->graph = Graph([&] {
      for (std::int64_t left = 1 + below(24); left != 0; --left) step();
    });
    Captured& kept = pick(graphs_) = *std::exchange(capturing_, std::nullopt);
    replay(kept);  // The variables that it made hold nothing until then.
  }

  void replay(const Captured& captured) {
    captured.graph.replay();
    for (const Effect& effect : captured.effects) expect(effect);
  }

  void close_a_gate() {
    if (!capturing_) gates_.emplace_back(current_stream());
  }

  void open_a_gate() {
    if (!gates_.empty()) gates_.erase(std::next(gates_.begin(), below(std::ssize(gates_))));
  }

  void check(const Variable& variable) {
    gates_.clear();
    Values values(variable.values->size());
    variable.tensor.copy_to_host(values.data());
    EXPECT_TRUE(values == *variable.values);
  }

  std::mt19937 random_;
  std::int64_t columns_;
  std::vector<Stream> streams_;
  std::vector<Variable> variables_;
  Kernel blend_{"blend(const int* x, const int* y, out int* z, int mask)",
                "z[i] = x[i] ^ (y[i] | mask);"};
  std::vector<Captured> graphs_ = std::vector<Captured>(3, {Graph([] {}), {}});
  std::optional<Captured> capturing_;
  std::list<Gate> gates_;
};

TEST_F(RandomPrograms, MatchSerialExecution) {
  const unsigned programs = test_device().is_host() ? 100 : 25;
  for (unsigned seed = 0; seed < programs && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Program program(seed,
                    seed % 25 == 0 ? 20'000 : 1 + seed % 7);  // Too large to run inline, or not.
    for (int step = 0; step < 120; ++step) program.step();
    program.finish();
  }
}

}  // namespace
}  // namespace devhal

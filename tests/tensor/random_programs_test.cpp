// Random multi-stream programs must give what running them serially gives.

#include <algorithm>
#include <list>
#include <random>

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
  Values values;
};

class Program {
 public:
  Program(unsigned seed, std::int64_t columns) : random_(seed), columns_(columns) {
    for (int i = 0; i < 4; ++i) streams_.push_back(new_stream());
    for (int i = 0; i < 5; ++i) variables_.push_back(new_variable());
  }

  void step() {
    const StreamGuard guard(pick(streams_));
    switch (below(12)) {
      case 0: pick(variables_) = new_variable(); break;
      case 1:
      case 2: combine(); break;
      case 3:
      case 4: add_rows_in_place(); break;
      case 5: copy_rows(); break;
      case 6: scramble_on_the_host(); break;
      case 7: gates_.emplace_back(current_stream()); break;
      case 8: open_a_gate(); break;
      case 9: current_stream().wait_event(pick(streams_).record_event()); break;
      case 10: pick(streams_) = new_stream(); break;
      default:
        if (below(4) == 0) check(pick(variables_));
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

  Variable new_variable() {
    Values values(kRows * columns_, static_cast<std::uint32_t>(below(1000)));
    if (below(2) == 0) return {full({kRows, columns_}, values[0], DType::int32), values};
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += static_cast<std::uint32_t>(i);
    return {Tensor(values.data(), {kRows, columns_}, DType::int32), values};
  }

  /// Replaces a variable, which frees its memory and a temporary's while work may be pending.
  void combine() {
    const Variable& a = pick(variables_);
    const Variable& b = pick(variables_);
    Variable result{a.tensor * 3 - b.tensor, a.values};
    std::ranges::transform(a.values, b.values, result.values.begin(),
                           [](std::uint32_t x, std::uint32_t y) { return x * 3 - y; });
    pick(variables_) = std::move(result);
  }

  /// Applies an op to random rows of two variables, which may be the same and overlap.
  template <class OnTensors, class OnValues>
  void on_rows(OnTensors on_tensors, OnValues on_values) {
    Variable& to = pick(variables_);
    const Variable& from = pick(variables_);
    const std::int64_t rows = 1 + below(kRows);
    const std::int64_t target = below(kRows - rows + 1);
    const std::int64_t source = below(kRows - rows + 1);
    on_tensors(to.tensor.slice(target, target + rows), from.tensor.slice(source, source + rows));
    const Values before = from.values;
    for (std::int64_t i = 0; i < rows * columns_; ++i) {
      on_values(to.values[target * columns_ + i], before[source * columns_ + i]);
    }
  }

  void add_rows_in_place() {
    on_rows([](const Tensor& to, const Tensor& from) { to += from; },
            [](std::uint32_t& to, std::uint32_t from) { to += from; });
  }

  void copy_rows() {
    const Device via = below(2) == 0 ? test_device() : Device(DeviceType::cpu, 1);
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

  void open_a_gate() {
    if (!gates_.empty()) gates_.erase(std::next(gates_.begin(), below(std::ssize(gates_))));
  }

  void check(const Variable& variable) {
    gates_.clear();
    Values values(variable.values.size());
    variable.tensor.copy_to_host(values.data());
    EXPECT_TRUE(values == variable.values);
  }

  std::mt19937 random_;
  std::int64_t columns_;
  std::vector<Stream> streams_;
  std::vector<Variable> variables_;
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

#include "graph/packing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace devhal::detail {
namespace {

using Temporaries = std::vector<Temporary>;

constexpr std::size_t kAlignment = 256;

/// Notes the lifetimes in a program whose every step makes one temporary.
class Program {
 public:
  /// Returns the new temporary's index, which is also its step.
  std::size_t step(std::size_t units, std::initializer_list<std::size_t> inputs = {}) {
    const std::size_t now = temporaries.size();
    for (const std::size_t input : inputs) temporaries[input].last_step = now;
    temporaries.push_back({units * kAlignment, now, now});
    return now;
  }

  Temporaries temporaries;
};

/// From 1 to 2^`bits`, with each magnitude as likely as the next.
std::size_t any_size(std::mt19937& random, unsigned bits) {
  const std::size_t limit = std::size_t{2} << random() % bits;
  return 1 + random() % limit;
}

Temporaries random_lifetimes(std::mt19937& random) {
  Temporaries temporaries(1 + random() % 100);
  const std::size_t steps = any_size(random, 8);
  for (Temporary& each : temporaries) {
    each.bytes = any_size(random, 12) * kAlignment;
    each.first_step = random() % steps;
    each.last_step = each.first_step + any_size(random, 7) - 1;
  }
  return temporaries;
}

/// Layers of attention and a gated feed-forward network, and then the logits.
Temporaries transformer(std::mt19937& random) {
  const std::size_t width = 8 + random() % 120, keys = width / (1 + random() % 4);
  const std::size_t scores = any_size(random, 10), hidden = width * (8 + random() % 5) / 3;
  Program program;
  std::size_t x = program.step(width);
  for (std::size_t layers = 1 + random() % 12; layers != 0; --layers) {
    std::size_t normed = program.step(width, {x});
    const std::size_t query = program.step(width, {normed}), key = program.step(keys, {normed});
    const std::size_t value = program.step(keys, {normed});
    const std::size_t weights = program.step(scores, {program.step(scores, {query, key})});
    x = program.step(width, {x, program.step(width, {program.step(width, {weights, value})})});
    normed = program.step(width, {x});
    const std::size_t gate = program.step(hidden, {normed}), up = program.step(hidden, {normed});
    x = program.step(width, {x, program.step(width, {program.step(hidden, {gate, up})})});
  }
  program.step(any_size(random, 10), {x});
  return program.temporaries;
}

/// Activations live until the backward pass, and the weights' gradients until the optimizer.
Temporaries training(std::mt19937& random) {
  std::vector<std::size_t> widths(2 + random() % 24), activations, gradients;
  for (std::size_t& width : widths) width = 8 + any_size(random, 9);
  Program program;
  activations.push_back(program.step(widths[0]));
  for (std::size_t i = 1; i < widths.size(); ++i) {
    activations.push_back(program.step(widths[i], {program.step(widths[i], {activations.back()})}));
  }
  std::size_t error = program.step(widths.back(), {activations.back()});
  for (std::size_t i = widths.size() - 1; i != 0; --i) {
    error = program.step(widths[i], {error, activations[i]});
    gradients.push_back(program.step(widths[i] * widths[i - 1] / 64, {error, activations[i - 1]}));
    error = program.step(widths[i - 1], {error});
  }
  for (const std::size_t gradient : gradients) {
    program.step(program.temporaries[gradient].bytes / kAlignment, {gradient});
  }
  return program.temporaries;
}

/// Packs seeded programs of one kind, and returns the largest ratio of a block to its peak.
double worst_ratio(Temporaries (*make)(std::mt19937&)) {
  double worst = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Temporaries temporaries = make(random);
    const std::size_t bytes = pack(temporaries), peak = peak_bytes(temporaries);
    EXPECT_NO_THROW(validate_packing(temporaries, bytes));
    EXPECT_GE(bytes, peak);
    for (const Temporary& each : temporaries) EXPECT_EQ(each.offset % kAlignment, 0);
    worst = std::max(worst, static_cast<double>(bytes) / static_cast<double>(peak));
  }
  return worst;
}

TEST(Packing, StaysNearThePeakForRandomLifetimes) {
  EXPECT_LE(worst_ratio(random_lifetimes), 1.05);
}

TEST(Packing, StaysNearThePeakForTransformers) { EXPECT_LE(worst_ratio(transformer), 1.05); }

TEST(Packing, StaysNearThePeakForTraining) { EXPECT_LE(worst_ratio(training), 1.05); }

TEST(Packing, NeedsNoBytesForNoTemporaries) { EXPECT_EQ(pack({}), 0); }

TEST(Packing, CountsATemporaryInItsFirstAndLastStep) {
  EXPECT_EQ(peak_bytes(Temporaries{{1, 0, 1}, {2, 1, 2}, {4, 2, 2}, {5, 3, 3}}), 6);
}

TEST(Packing, IsInvalidIfLiveTemporariesShareAByteOrOneLeavesTheBlock) {
  EXPECT_NO_THROW(validate_packing(Temporaries{{4, 0, 1, 0}, {4, 2, 2, 3}}, 7));
  EXPECT_THROW(validate_packing(Temporaries{{4, 0, 1, 0}, {4, 1, 2, 3}}, 7), std::logic_error);
  EXPECT_THROW(validate_packing(Temporaries{{4, 0, 1, 0}, {4, 2, 2, 3}}, 6), std::logic_error);
}

}  // namespace
}  // namespace devhal::detail

// Feeds every target its seeds and a fixed series of their mutations. Needs no fuzzing engine.

#include <array>
#include <cstdio>
#include <random>

#include "fuzz/target.h"

namespace {

using namespace devhal::fuzz;

constexpr int kInputs = 1500;

std::string mutated(const std::vector<std::string>& seeds, std::mt19937& random) {
  constexpr std::array kWords = {"0",
                                 "9",
                                 "-",
                                 ".",
                                 ",",
                                 " ",
                                 "\n",
                                 "\"",
                                 "e",
                                 "2147483648",
                                 "9007199254740993",
                                 "9223372036854775807",
                                 "18446744073709551616"};
  const auto pick = [&](const auto& list) { return list[random() % list.size()]; };
  std::string text = pick(seeds);
  for (auto edits = 1 + random() % 3; edits != 0; --edits) {
    const std::size_t at = random() % (text.size() + 1);
    const std::string other = pick(seeds);
    const std::array<std::string, 4> pieces = {"", std::string(1, static_cast<char>(random())),
                                               pick(kWords),
                                               other.substr(random() % (other.size() + 1), 12)};
    text.replace(at, random() % 3, pick(pieces));
  }
  return text;
}

}  // namespace

int main() {
  for (const Target& target : all_targets()) {
    std::mt19937 random(1);
    for (const std::string& seed : target.seeds) feed(target, seed);
    int taken = 0;
    for (int i = 0; i < kInputs; ++i) taken += feed(target, mutated(target.seeds, random)) ? 1 : 0;
    std::printf("%s: %d of %d inputs taken\n", target.name, taken, kInputs);
    require(taken != 0 && taken != kInputs, "the mutations reach both outcomes");
  }
}
